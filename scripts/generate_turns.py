"""Usage: python scripts/generate_turns.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("generate_turns")
