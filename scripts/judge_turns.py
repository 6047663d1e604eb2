"""Usage: python scripts/judge_turns.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("judge_turns")
