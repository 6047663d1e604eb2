"""Usage: python scripts/collect_trajectories.py PLAN KEY"""

from cotrain.stages.runner import main

if __name__ == "__main__":
    main("collect_trajectories")
