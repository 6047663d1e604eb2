"""Usage: python scripts/train_round.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("train_round")
