"""The `cotrain` command. Heavy imports wait inside the commands, so that `--help` is quick."""

import atexit
import gc
import io
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from cotrain.commands.flags import with_lists_in_one_form
from cotrain.config.data import Columns, Source, known_encoding
from cotrain.config.retrieval import DEFAULT_ENCODER, IndexKind, Method
from cotrain.errors import UserError, one_message

app = typer.Typer(
    help="Train several LLM roles together with RL. `cotrain run` starts the demo.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

PASSES_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}

Only = Literal[
    "right", "wrong", "truncated", "false-accepts", "false-rejects", "no-verdict", "decoys"
]
Arm = Annotated[str | None, Option(help="An arm of the study.")]
Seed = Annotated[int | None, Option(help="A seed of the study.")]
Round = Annotated[int | None, Option("--round", help="A round; 0 is the start.")]
NAMING = "A study's file, its name, or its folder of results."
Study = Annotated[str | None, Argument(help=f"{NAMING} The default is the demo.")]
Stored = Annotated[str | None, Argument(help=f"{NAMING} The default is all in `results`.")]
StudyFile = Annotated[list[Path] | None, Option(help="Study files; each refines the one before.")]
Overrides = Annotated[list[str] | None, Option(help="Overrides, each as key=value.")]
Column = Annotated[str | None, Option(help="The column to use, if it has an unusual name.")]
Encoding = Annotated[
    str | None,
    Option(parser=known_encoding, metavar="NAME", help="The file's encoding, such as cp1252."),
]


@app.command(context_settings=PASSES_FLAGS, options_metavar="[STUDY] [TARGET] [SNAKEMAKE FLAGS]")
def run(context: typer.Context) -> None:
    """Run a study: a file, a name such as `smoke` or `lab/tango`, or else the demo.

    Targets and flags go to Snakemake, such as: train --profile slurm --config rounds=4
    With --verbose, Snakemake's own text is shown in place of the progress.
    """
    # Imports and planning make many objects and little garbage, which takes long to look for.
    gc.set_threshold(200_000)
    from cotrain.commands.run import run

    run(context.args)


@app.command("try")
def try_(
    study: Study = None,
    arm: Arm = None,
    seed: Seed = None,
    problems: Annotated[int, Option(min=1, help="How many of the step's to show.")] = 8,
    configfile: StudyFile = None,
    config: Overrides = None,
) -> None:
    """Run an arm's first step in this process, and print its transcripts. No round is stored."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from cotrain.commands.trying import try_step

    for text in try_step(_one(study, configfile), config or [], arm, seed, problems):
        print(text, flush=True)


@app.command()
def init(
    folder: Annotated[Path, Argument(help="It is made if it is not there.")],
    template: Annotated[str | None, Option("--from", help="A shipped study to copy.")] = None,
) -> None:
    """Write a study and a SLURM profile to edit."""
    from cotrain.commands.init import init

    init(folder, template)


@app.command()
def fetch(
    study: Study = None,
    configfile: StudyFile = None,
    config: Overrides = None,
) -> None:
    """Download a study's models and data, so that its jobs need no network."""
    from cotrain.commands.fetch import fetch
    from cotrain.pipeline.planner import make_plan
    from cotrain.pipeline.study_files import open_study

    fetch(make_plan(*open_study(_one(study, configfile), config or [])))


@app.command()
def status(study: Stored = None, configfile: StudyFile = None, config: Overrides = None) -> None:
    """Show each run's progress and time left, and the log of any job that failed."""
    from cotrain.commands.status import describe
    from cotrain.commands.stored import stored_plans

    plans = stored_plans(_one(study, configfile), config or [])
    print(*("\n".join(describe(plan)) for plan in plans), sep="\n\n")


@app.command()
def show(
    study: Stored = None,
    arm: Arm = None,
    seed: Seed = None,
    round_: Round = None,
    split: Annotated[
        Literal["train", "validation", "test"] | None,
        Option(help="The default is train, if the arm plays there."),
    ] = None,
    dataset: Annotated[str | None, Option(help="The default is the study's own.")] = None,
    step: Annotated[
        int | None, Option(min=1, help="Of training. The default is the latest.")
    ] = None,
    problem: Annotated[str | None, Option(help="A problem's id.")] = None,
    only: Annotated[Only | None, Option(help="Only such held-out responses.")] = None,
    role: Annotated[str | None, Option(help="Only this role's turns.")] = None,
    problems: Annotated[int, Option(min=1, help="How many to show for each arm.")] = 1,
    configfile: StudyFile = None,
    config: Overrides = None,
) -> None:
    """Print transcripts: a training step with its rewards, or held-out responses and episodes."""
    from cotrain.commands.show import plays_in_training, transcripts
    from cotrain.commands.show_responses import Wanted, responses
    from cotrain.commands.stored import stored_plan
    from cotrain.pipeline.rerun import Selection

    selection = Selection(arm=arm, seed=seed, round=round_)
    plan = stored_plan(_one(study, configfile), config or [], selection)
    is_held_out = bool(only or dataset or split in ("validation", "test"))
    if is_held_out and (step or split == "train"):
        raise UserError("--only and --dataset go with held-out splits, and --step with train")
    if not is_held_out and (step or split or plays_in_training(plan, selection)):
        print(*transcripts(plan, selection, step, role, problems, problem), sep="\n")
    else:
        held_out = split or ("test" if dataset else "validation")
        wanted = Wanted(held_out, dataset, problem, only, role, problems)
        print(*responses(plan, selection, wanted), sep="\n")


@app.command()
def compare(
    study: Annotated[str, Argument(help=NAMING)],
    other: Annotated[str, Argument(help="The study with the baselines.")],
    arm: Annotated[str | None, Option(help="Only this arm of the first study.")] = None,
    baseline: Annotated[str | None, Option(help="Only this arm of the other.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A new CSV file.")] = None,
) -> None:
    """Compare two studies' arms on test problems, paired where the problems are the same."""
    from cotrain.commands.compare import cautions, compare, described, write_csv
    from cotrain.commands.stored import stored_plan
    from cotrain.pipeline.rerun import Selection

    ours, theirs = (
        stored_plan(name, [], Selection(arm=own)) for name, own in ((study, arm), (other, baseline))
    )
    table = compare(ours, theirs, arm, baseline)
    if output:
        write_csv(table, output)
    print(*described(table), *dict.fromkeys([*cautions(ours), *cautions(theirs)]), sep="\n")


@app.command()
def notebook(
    name: Annotated[str, Argument(help="A built-in notebook, such as results or curves.")],
    output: Annotated[Path | None, Option("--output", "-o", help="The new file.")] = None,
) -> None:
    """Copy one of the report's notebooks, to edit it or to render it alone."""
    from cotrain.commands.init import copy_notebook

    copy_notebook(name, output or Path(f"{name}.ipynb"))


@app.command()
def export(
    output: Annotated[Path, Option("--output", "-o", help="The new folder.")],
    study: Stored = None,
    arm: Arm = None,
    seed: Seed = None,
    round_: Round = None,
    role: Annotated[str | None, Option(help="The default is the arm's first.")] = None,
    dtype: Annotated[Literal["float32", "bfloat16"], Option(help="Of the weights.")] = "float32",
    configfile: StudyFile = None,
    config: Overrides = None,
) -> None:
    """Write a role's model, with any adapter merged in."""
    from cotrain.commands.export import export
    from cotrain.commands.stored import stored_plan
    from cotrain.pipeline.rerun import Selection

    selection = Selection(arm=arm, seed=seed, round=round_)
    plan = stored_plan(_one(study, configfile), config or [], selection)
    export(plan, selection, role, output, dtype)


@app.command()
def clean(
    results_dir: Annotated[Path, Argument(help="All studies in it count.")] = Path("results"),
    yes: Annotated[bool, Option("--yes", help="Delete without asking.")] = False,
) -> None:
    """List the stored results that are superseded, and offer to delete them."""
    from cotrain.commands.clean import clean

    clean(results_dir, yes)


@app.command()
def methods() -> None:
    """List the methods that an arm can name."""
    from cotrain.methods import METHODS

    for name, method in METHODS.items():
        print(f"{name:<17} {str(method.__doc__).splitlines()[0]}")


@app.command()
def data(
    file: Annotated[str, Argument(help="A file, a catalogue name or hf:owner/name.")],
    question_column: Column = None,
    answer_column: Column = None,
    solution_column: Column = None,
    encoding: Encoding = None,
) -> None:
    """Print the problems as they are read, as JSON Lines."""
    from cotrain.data.sources import problem_row
    from cotrain.tasks.sources import read_source

    columns = Columns(question=question_column, answer=answer_column, solution=solution_column)
    downloads = Path("results", "store", "downloads")
    source = Source(source=file, columns=columns, encoding=encoding)
    splits = read_source(source, downloads, None, need_answers=False, check_answers=False)
    for split, problems in splits.items():
        named = {"split": split} if len(splits) > 1 else {}
        _print_rows(problem_row(problem) | named for problem in problems)


@app.command()
def grade(
    file: Annotated[Path, Argument(help="Rows with `response` and `answer`.")],
    encoding: Encoding = None,
) -> None:
    """Grade each row's response, and print JSON Lines in the same order."""
    from cotrain.commands.grade import grade_file

    _print_rows(grade_file(file, encoding))


@app.command()
def generate(
    file: Annotated[Path, Argument(help="A question file.")],
    output: Annotated[Path, Option("--output", "-o", help="The new CSV file.")],
    study: Study = None,
    judge: Annotated[bool, Option("--judge", help="Have the evaluator judge responses.")] = False,
    samples: Annotated[int, Option(min=0, help="Sampled responses, besides the greedy one.")] = 0,
    model: Annotated[str | None, Option(help="A folder or hub name, instead of a study.")] = None,
    chat: Annotated[bool, Option("--chat", help="Use --model's chat template.")] = False,
    configfile: StudyFile = None,
    config: Overrides = None,
    arm: Arm = None,
    seed: Seed = None,
    round_: Round = None,
    max_new_tokens: Annotated[
        int | None, Option(min=1, help="Overrides the roles' limits.")
    ] = None,
    question_column: Column = None,
    answer_column: Column = None,
    encoding: Encoding = None,
) -> None:
    """Answer a question file, or judge its `response` column, into a new CSV file."""
    from cotrain.commands.cast import cast_of_model, cast_of_study
    from cotrain.commands.generate import generate_file
    from cotrain.pipeline.rerun import Selection

    if model and (study or configfile or config or arm or round_ is not None):
        raise UserError("--model takes the place of a study, so give one or the other")
    if chat and not model:
        raise UserError("--chat goes with --model; a study sets it under roles")
    if model:
        cast = cast_of_model(model, chat, seed or 0)
    else:
        selection = Selection(arm=arm, seed=seed, round=round_)
        cast = cast_of_study(_one(study, configfile), config or [], selection)
    columns = Columns(question=question_column, answer=answer_column)
    generate_file(file, output, cast.limited(max_new_tokens), columns, samples, judge, encoding)


@app.command()
def serve_retriever(
    corpus: Annotated[str, Option(help="A file of passages, or wiki-18.")],
    encoding: Encoding = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    token_env: Annotated[
        str | None, Option(help="The environment variable with the token that clients must send.")
    ] = None,
    method: Annotated[Method, Option(help="Search E5 vectors, or words.")] = "dense",
    encoder: Annotated[str, Option(help="A folder or hub name.")] = DEFAULT_ENCODER,
    index: Annotated[str | None, Option(help="A prebuilt faiss file, or wiki-18-e5.")] = None,
    index_kind: Annotated[IndexKind, Option(help="The index to build.")] = "flat",
    pq_bytes: Annotated[int | None, Option(help="What ivf-pq keeps of a vector.")] = None,
    search_breadth: Annotated[int | None, Option(help="Of hnsw or ivf-pq.")] = None,
    gpu: Annotated[bool, Option("--gpu", help="Search on all visible GPUs.")] = False,
    results_dir: Annotated[Path, Option(help="Studies here share the index.")] = Path("results"),
) -> None:
    """Serve Search-R1's POST /retrieve, after building the index if there is none."""
    from cotrain.commands.serve import serve

    options = {
        "corpus": corpus,
        "encoding": encoding,
        "method": method,
        "encoder": encoder,
        "index": index,
        "index_kind": index_kind,
        "pq_bytes": pq_bytes,
        "search_breadth": search_breadth,
    }
    given = {key: value for key, value in options.items() if value is not None}
    serve(given, results_dir, host, port, token_env, gpu)


@app.command()
def doctor(
    study: Study = None,
    profile: Annotated[str | None, Option(help="As for `run`; slurm checks the cluster.")] = None,
    configfile: StudyFile = None,
    config: Overrides = None,
    gpu_memory: Annotated[
        float | None, Option(min=1, metavar="GB", help="Of one GPU, if jobs get others than here.")
    ] = None,
) -> None:
    """Check the installation for a study, and estimate its GPU memory and disk."""
    from cotrain.doctor.checkup import check_up
    from cotrain.pipeline.slurm_plugin import asks_for_slurm

    on_slurm = asks_for_slurm([f"--profile={profile}"] if profile else [])
    if not check_up(_one(study, configfile), config or [], gpu_memory, on_slurm):
        raise typer.Exit(1)


@app.command()
def selftest(
    output: Annotated[Path | None, Option("--output", "-o", help="A JSON file to write.")] = None,
    only: Annotated[list[str] | None, Option(help="Run only this check, such as vllm.")] = None,
) -> None:
    """Check that this machine can train, on each of its devices. It needs no network."""
    from cotrain.selftest.suite import selftest

    if not selftest(output, only or []):
        raise typer.Exit(1)


@app.command(context_settings=PASSES_FLAGS)
def rerun(
    context: typer.Context,
    stage: Annotated[str, Argument(help="data, sft, train, generate, evaluate or report.")],
    arm: Arm = None,
    seed: Seed = None,
    round_: Round = None,
) -> None:
    """Recompute one stage, and keep the old result. The rest is as for `run`."""
    from cotrain.commands.run import run
    from cotrain.pipeline.rerun import Rerun

    run(context.args, Rerun(stage=stage, arm=arm, seed=seed, round=round_))


def _one(study: str | None, files: list[Path] | None) -> str | Path | list[Path] | None:
    if study and files:
        raise UserError(f"name one study, not {study} and {files[0]}")
    return (files if files[1:] else files[0]) if files else study


def _print_rows(rows: Iterable[Mapping[str, Any]]) -> None:
    for row in rows:
        print(json.dumps(row, ensure_ascii=False, default=str))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON Lines are UTF-8, whatever the locale is
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with one_message():
        app(with_lists_in_one_form(sys.argv[1:]))


if __name__ == "__main__":
    main()
