"""Usage: python scripts/prepare_corpus.py PLAN KEY"""

from cotrain.runtime.runner import main

if __name__ == "__main__":
    main("prepare_corpus")
