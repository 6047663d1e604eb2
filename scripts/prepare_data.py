"""Usage: python scripts/prepare_data.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("prepare_data")
