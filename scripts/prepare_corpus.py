"""Usage: python scripts/prepare_corpus.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("prepare_corpus")
