import pytest

from cotrain.config.load import load_study, parse_overrides
from cotrain.errors import UserError
from studies import SMOKE, keys, plan_of

TEXT = "data:\n  columns: {answer: Lösung}\nroles:\n  generator:\n    prompt: |\n      a\n      b\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "study.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_study([SMOKE, file])

    return load


def multiplying(use):
    levels = (f"k{n}: &k{n} " + use % ", ".join([f"*k{n - 1}"] * 9) for n in range(1, 30))
    return "k0: &k0 {a: 1}\n" + "\n".join(levels)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_encodings_and_line_ends(load, encoding, line_end):
    study = load(TEXT.replace("\n", line_end).encode(encoding))
    assert (study.data.columns.answer, study.roles["generator"].prompt) == ("Lösung", "a\nb\n")


@pytest.mark.parametrize(
    "text", ["no", "007", "1_000", "1.10", "1e5", "1234e56", "0x1F", "2024-01-02", "2024-13-45"]
)
def test_text_keeps_its_spelling(load, text):
    study = load(f"study: {text}\narms: {{{text}: {{method: sft}}}}\nonly_arms: {text}")
    assert (study.study, list(study.arms)[-1], study.only_arms) == (text, text, [text])
    assert load_study([SMOKE], parse_overrides([f"study={text}"])).study == text


def test_the_spelling_of_a_number_changes_no_key_and_no_name(tmp_path):
    def plan(rate, samples):
        rates = f"policy.optimizer.learning_rate: [{rate}]"
        changes = (
            f"{{train.samples: {samples}, train.loss.kl: {rate}, arms.grpo.sweep: {{{rates}}}}}"
        )
        return plan_of(tmp_path, parse_overrides([f"set={changes}"])["set"])

    written, plain = plan("1.0e-5", "010"), plan("1e-05", "10")
    assert keys(written, "train_round") == keys(plain, "train_round")
    assert written.freeze() == plain.freeze()


def test_aliases_and_merges(load):
    study = load("arms:\n  a: &base {method: sft}\n  b: {<<: *base}\n  c: *base")
    assert study.arms["a"] == study.arms["b"] == study.arms["c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rounds: 1\nstudy: a\nrounds: 2", 'line 3: found duplicate key "rounds"$'),
        ("train:\n\tsamples: 2", "line 2: .* plain spaces in place of tabs"),
        ("study: 'a\nrounds: 1\n", "starts on line 1"),
        ("rounds: 1\nstudy: a\x07", "unacceptable character #x0007"),
        ("study:\xa0a\nrounds: 1", "line 2: .* no-break spaces"),
        (TEXT.encode("cp1252"), "line 2: this is not text in the encoding utf-8"),
        ("study: true", "study: should be text; put quotes"),
        ("rounds: !!int many", "invalid literal"),
        ("# nothing", "holds keys such as"),
        ("#" * 2**20 + "\n", "larger than the limit of 1 MiB"),
        ("a: " + "[" * 100 + "]" * 100, "nested deeper than the limit of 100"),
        ("a:\n" + "- " * 10_000, "nested deeper than the limit of 100"),
        ("a: &a [*a]", "nested deeper than the limit of 100"),
        (multiplying("[%s]"), "with its aliases expanded"),
        (multiplying("{<<: [%s]}"), "with its aliases expanded"),
    ],
    ids=lambda text: str(text[:20]),
)
def test_bad_files(load, content, message):
    with pytest.raises(UserError, match=message):
        load(content)
