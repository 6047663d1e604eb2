"""Usage: python scripts/build_index.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("build_index")
