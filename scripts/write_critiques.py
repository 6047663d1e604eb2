"""Usage: python scripts/write_critiques.py PLAN KEY"""

from cotrain.stages.runner import main

if __name__ == "__main__":
    main("write_critiques")
