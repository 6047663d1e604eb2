"""Usage: python scripts/generate_dataset.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("generate_dataset")
