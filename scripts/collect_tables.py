"""Usage: python scripts/collect_tables.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("collect_tables")
