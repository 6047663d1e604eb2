"""Usage: python scripts/score_turns.py PLAN KEY"""

from cotrain.runtime.runner import main

if __name__ == "__main__":
    main("score_turns")
