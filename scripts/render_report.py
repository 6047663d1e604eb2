"""Usage: python scripts/render_report.py PLAN KEY"""

from cotrain.runtime.start import main

if __name__ == "__main__":
    main("render_report")
