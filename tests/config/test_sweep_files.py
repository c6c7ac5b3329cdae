import pytest

from drsweep.config.shareable import shareable_command
from drsweep.config.sweep import Request, load_sweep
from drsweep.config.yaml_file import parse_yaml
from drsweep.errors import InputError
from drsweep.options import identity

GRID = "hub: phantom\nsearch:\n  strategy: grid\n  axes: "
OPTUNA = GRID.replace("grid", "optuna")
LAUGHS = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
TEN = list(range(1, 11))

BAD_FILES = {
    "hub: phantom\nsed: [0]": 'unknown key "sed". Did you mean "seeds"?',
    "hub: phantom\nbase: {epochs: 1}\nbase: {epochs: 2}": 'line 3: "base" is given twice',
    "hub: phantom\nbase: {epochs: many}": 'base.epochs: must be an integer, got "many"',
    "hub: phantom\nbase: {epochs: true}": "base.epochs: must be an integer",
    "hub: phantom\nbase: {epochs: 0}": "base.epochs: must be greater than or equal to 1",
    "hub: phantom\nbase: {optimizer: {name: adam, lr: .nan}}": "a finite number",
    "hub: phantom\nbase: {model: ctt}": 'there is no model "ctt". Did you mean "cct"?',
    "hub: phantom\nbase: {class_weights: [1, 2]}": "2 numbers for 5 classes",
    "hub: phantom\nname: ../escape": "not a plain name",
    "hub: phantom\nseeds: [1, 1]": "seeds: give different whole numbers",
    "hub: phantom\nobjective: kappa": 'no metric "kappa"',
    "hub: phantom\nobjective: [parameters, qwk]": "start with a metric",
    "hub: phantom\nresources: {workers: 2, gpus: 0.5}": "cannot share a GPU",
    "hub: phantom\nsearch: {trials: 3}": "needs `strategy:`",
    "hub: phantom\nsearch: {strategy: grid, max_time: soon}": "a time such as",
    "hub: phantom\nsearch: {strategy: ablation, variants: {A: {epochs: 1}}, reference: B}": 'no row "B"',
    "hub: phantom\nsearch: {strategy: ablation, variants: {A: {epoch: 1}}}": "A: unknown key",
    "hub: phantom\nsearch: {strategy: ladder, studies: [{axis: epochs, values: [1], pick: 2}]}": "not among",
    "hub: ~hubs/mine.yaml": "neither a file nor a bundled hub",
    "hub: phantom\nplugins: [~code/mine.py]": "there is no Python file",
    "hub: fantom": 'Did you mean "phantom"?',
    "seeds: [0]": '"hub" is missing',
    "": "expected lines of `key: value`",
    "hub: phantom\nbase:\n\tepochs: 1": "line 3: not valid YAML: found a tab",
    GRID + "{model.kernal: [1]}": 'search.axes: model "cct" has no option "kernal". Did you mean "kernel"?',
    GRID + "{model: [cct, mlp], model.kernel: [1]}": 'model "mlp" has no option "kernel"',
    GRID + "{model.kernel: []}": "the list is empty",
    GRID + "{model.kernel: [1, 1]}": "listed twice",
    GRID + "{model.kernel: [1, 0]}": "search.axes: model.kernel: must be greater",
    GRID + "{model.kernel: {low: 1, high: 3}}": "cannot run a range",
    GRID + "{epochs.count: [1]}": '"epochs" is not a block',
    GRID + "{1: [1], epochs: [1]}": 'unknown key "1"',
    GRID + "{loss: [{name: mse, 1: 2}]}": 'has no option "1"',
    GRID + f"{{epochs: {TEN}, batch_size: {TEN}, a: {TEN}, b: {TEN}, c: {TEN}}}": "100,000 trials are more",
    GRID + "{optimizer: [{name: sgd, lr: 0.1}], optimizer.lr: [0.01]}": "is set in a choice of",
    OPTUNA + "{optimizer: [{name: sgd, lr: [1, 2]}], optimizer.lr: [0.01]}": "is set in a choice of",
    OPTUNA + "{optimizer.lr: {low: 1e-2, high: 1e-4}}": "is empty",
    OPTUNA + "{optimizer.lr: {low: 0, high: 1, log: true}}": "must start above 0",
    OPTUNA + "{optimizer.lr: {low: 1e-4}}": "numbers at both ends",
    OPTUNA + "{model.kernel: {low: 1, high: 2.5}}": "must be an integer",
    "hub: " + "[" * 5000: "nested deeper than the limit",
    "hub: &self [*self]": "nested deeper than the limit",
    LAUGHS: "more than the limit of 50,000 values",
    "#" * 300_000: "larger than the limit",
}


@pytest.mark.parametrize("content", BAD_FILES, ids=lambda content: BAD_FILES[content][:40])
def test_a_bad_file_is_refused_with_its_place_and_cause(drsweep, tmp_path, content):
    path = tmp_path / "bad.yaml"
    path.write_text(content)
    result = drsweep("launch", path, "--store", tmp_path / "store")
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith(f"{path}: ")
    assert BAD_FILES[content] in result.err
    assert not (tmp_path / "store").exists()


def test_setting_the_base_of_a_grids_axis_is_refused(drsweep, tmp_path):
    (tmp_path / "grid.yaml").write_text(GRID + "{model: {kernel: [1, 2]}}")
    result = drsweep("launch", tmp_path / "grid.yaml", "--dry-run", "--set", "base.model.kernel=5")
    assert (result.code, "--set search.axes.model.kernel=" in result.err) == (2, True)


def test_yaml_reads_as_people_expect():
    assert parse_yaml("[1e-3, off, no, 010, 2026-01-31, True]") == [
        0.001,
        "off",
        "no",
        10,
        "2026-01-31",
        True,
    ]


def load(*overrides):
    return load_sweep(Request("cct", overrides, hub="phantom"))


def test_set_reaches_keys_at_any_depth():
    sweep = load(
        "base.model.kernel=2", "search.axes.model.kernel=[4]", "search.axes.loss=null", "hub.size=20"
    )
    assert sweep.base["model"]["kernel"] == 2
    assert (sweep.strategy.axes["model.kernel"], sweep.hubs["phantom"].size) == ([4], 20)
    assert {config["loss"]["name"] for config in sweep.examples} == {"cross_entropy"}


def test_another_optimizer_keeps_the_shared_options_and_another_model_keeps_none():
    sweep = load("base.optimizer={name: sgd, momentum: 0.5, lr: 0.02}", "base.optimizer=AdamW")
    assert (sweep.base["optimizer"]["name"], sweep.base["optimizer"]["lr"]) == ("adamw", 0.02)
    assert "momentum" not in sweep.base["optimizer"]
    there_and_back = sweep.change(
        sweep.change(sweep.base, {"model.kernel": 5, "model": "cct"}), {"model": "mlp"}
    )
    assert sweep.change(there_and_back, {"model": "cct"})["model"]["kernel"] == 3


def test_spelling_out_a_default_changes_no_identity():
    terse, spelled = load("base=null"), load("base.optimizer.weight_decay=0", "base.epochs=1e2")
    assert identity(terse.file.base) == identity(spelled.file.base) == {}


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("45m", 2700), ("2h30m", 9000), ("1.5 hours", 5400)]
)
def test_max_time(text, seconds):
    assert load(f"search.max_time={text}").strategy.max_seconds == seconds


def test_missing_datasets_are_all_named_with_a_command_that_runs_now(drsweep, tmp_path):
    result = drsweep("launch", "cct", "--store", tmp_path / "store", "--data", tmp_path)
    assert result.code == 2
    assert all(f"{name}:" in result.err for name in ("aptos", "messidor2", "idrid", "ddr", "eyepacs"))
    suggested = result.err.splitlines()[-1].split()
    assert drsweep(*suggested[1:], "--dry-run", "--store", tmp_path / "store").code == 0
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    "assignment",
    [
        "hub.root=/ward7/photos",
        "hub.sources=[{name: folders, path: ward7/photos}]",
        "base.model={name: timm, weights: /ward7/best.pt}",
        'base.model={"name": "timm", "weights": "ward7/best.pt"}',
    ],
)
def test_the_command_that_a_report_shows_holds_no_path(assignment):
    command = shareable_command(load("search=null", "base.init_from=eyepacs/3", assignment))
    assert "ward7" not in command
    assert "base.init_from=eyepacs/3" in command
    assert "photos" in command or "best.pt" in command


def test_set_replaces_a_variants_own_change():
    search = "search={strategy: ablation, variants: {Deep: {model.blocks: 2}}}"
    assert load(search, "search.variants.Deep.model.blocks=3").examples[-1]["model"]["blocks"] == 3


@pytest.mark.parametrize(
    ("assignment", "cause"), [("search.axes.lr=null", 'no axis "lr"'), ("search.trials=", "value is missing")]
)
def test_a_set_that_would_not_do_what_it_says_is_refused(assignment, cause):
    with pytest.raises(InputError, match=cause):
        load(assignment)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_non_breaking_spaces_read_as_spaces(encoding):
    text = "base :\n  model: {name: cct, kernel: 3} \nseeds:\n  - 1 # one\n"
    assert parse_yaml(text.replace(" ", "\xa0").encode(encoding)) == parse_yaml(text)


def test_an_empty_name_is_the_files():
    assert load("name=null").name == "cct"
