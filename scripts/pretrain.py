"""Usage: python scripts/pretrain.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("pretrain")
