"""Usage: python scripts/score_turns.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("score_turns")
