from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import taskkit
from taskkit import UserError
from taskkit.config import yaml_io
from taskkit.config.layers import merge, override, parse_overrides, read_config
from taskkit.config.registry import bundled_configs
from taskkit.config.resolve import resolve


def job(text="", *overrides, data=None):
    Path("mine.yml").write_text(f"_base_: toy.yml\n{text}")
    built = resolve(read_config("mine.yml")[0], data, parse_overrides(overrides))
    built.validate()
    return built


@pytest.mark.slow
def test_every_bundled_config_validates():
    configs = bundled_configs()
    assert "det_db.yml" in configs
    for name in configs:
        resolve(read_config(name)[0], None, {}).validate()


def test_values_mean_what_people_meant():
    built = job(
        "Global: {checkpoints: None, offset: 1./255., use_gpu: no, save_model_dir: 2024/01}\n"
        "Optimizer: {lr: {learning_rate: 1e-3}}\n"
        "Train: {dataset: {names: [yes, no, 010, 7]}}"
    )
    assert built.settings.checkpoints is None and built.settings.use_gpu is False
    assert built.settings.save_model_dir == "2024/01"
    assert built.config["Optimizer"]["lr"]["learning_rate"] == 0.001
    assert built.build("PostProcess").offset == 1 / 255
    source = {"name": "Points", "count": 1, "names": built.config["Train"]["dataset"]["names"]}
    names = built.schema.component("dataset", source, "").arguments["names"]
    assert names == ["yes", "no", "010", "7"]


def test_precedence():
    Path("base.yml").write_text("_base_: toy.yml\nWithData: {Global: {seed: 1, max_steps: 5}}")
    Path("top.yml").write_text(
        "_base_: base.yml\nGlobal: {seed: 2, print_batch_step: 2, log_smooth_window: 2}\n"
        "WithData: {Global: {print_batch_step: 3, log_smooth_window: 3}}"
    )
    config, overrides = read_config("top.yml")[0], {"Global.log_smooth_window": 4}
    found = resolve(config, [], overrides).settings
    assert (found.max_steps, found.seed, found.print_batch_step) == (5, 2, 3)
    assert found.log_smooth_window == 4
    assert resolve(config, None, {}).settings.max_steps is None


@pytest.mark.parametrize("top", ["_base_: [base.yml, other.yml]", "_base_: base.yml\n{other}"])
def test_with_data_keys_go_with_the_component_that_is_replaced(top):
    other = "Optimizer: {lr: {name: Piecewise}}\nLoss: {name: Same, scale: 3}"
    Path("other.yml").write_text(other)
    Path("top.yml").write_text(top.replace("{other}", other))
    Path("base.yml").write_text(
        "Optimizer: {lr: {name: Cosine}}\nLoss: {name: Same}\n"
        "WithData: {Optimizer: {lr: {warmup_ratio: 0.1}, beta1: 0.5}, Loss: {weight: 2}}"
    )
    config = read_config("top.yml")[0]
    config = merge(config, config["WithData"])
    assert config["Optimizer"] == {"lr": {"name": "Piecewise"}, "beta1": 0.5}
    assert config["Loss"] == {"name": "Same", "scale": 3, "weight": 2}


def test_a_later_epoch_num_is_not_lost_to_an_earlier_max_steps():
    assert job("Global: {max_steps: 9}", "Global.epoch_num=2").settings.max_steps is None
    assert job("", "Global.max_steps=9", "Global.epoch_num=2").settings.max_steps == 9


def test_a_list_item_of_another_name_replaces_the_old_one():
    config = {"steps": [{"Crop": {"size": 1}}, {"name": "Flip"}]}
    changed = override(config, {"steps.0": {"Pad": None}, "steps.1": {"axis": 1}})
    assert changed["steps"] == [{"Pad": None}, {"name": "Flip", "axis": 1}]
    changed = override(config, {"steps.0": {"Crop": {"tries": 2}}})
    assert changed["steps"][0] == {"Crop": {"size": 1, "tries": 2}}


def test_unknown_keys_are_to_be_removed_and_the_known_ones_are_listed_once():
    with pytest.raises(UserError) as refusal:
        job("Metric: {use_space: false, uniform_output_enabled: false, distort: true}")
    message = str(refusal.value)
    assert (message.count("unknown key; remove it"), message.count("known: ")) == (3, 1)


def test_a_global_key_fills_only_shared_parameters():
    assert job("Global: {offset: 2}").build("PostProcess").offset == 2
    assert job("Global: {offset: 2}", "PostProcess.offset=3").build("PostProcess").offset == 3
    with pytest.raises(UserError, match="Global.hidden: unknown key"):
        job("Global: {hidden: 2}")


def test_all_problems_are_reported_at_once_before_data_loads():
    overrides = ["Global.epoch_nmu=3", "Optimizer.lr.learning_rate=fast", "Loss.name=Square"]
    overrides += ["Train.dataset.transforms.0.Jitter.amont=1", "Eval.loader.batch_size_per_card=0"]
    with pytest.raises(UserError) as error:
        taskkit.train("toy.yml", overrides=[*overrides, "Evall=1", "Train.dataset.count=-1"])
    for expected in (
        "Global.epoch_nmu: unknown key; did you mean epoch_num?",
        "Optimizer.lr.learning_rate: got 'fast'",
        "no loss named Square; did you mean Squares?",
        "Train.dataset.transforms.0.Jitter.amont: unknown key; did you mean amount?",
        "Eval.loader.batch_size_per_card: got 0, but should be greater than 0",
        "Evall: unknown key; did you mean Eval?",
    ):
        assert expected in str(error.value)
    assert not Path("output").exists()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Global:\n  seed: 1\n  seed: 2", "mine.yml:4: the key seed repeats line 3"),
        ("Global: !!python/object/apply:os.getcwd []", "mine.yml:2: the tag .* is not allowed"),
        ("Global:\n\tseed: 1", "mine.yml:3: invalid YAML"),
        ("Global: [1]", "Global: expected indented"),
        ("Loss: null", "Loss: missing"),
        ("Architecture: {model_type: tooy}", "did you mean toy"),
        ("a: &a [*a]", "aliases expand"),
        pytest.param(BOMB, "aliases expand", id="expansion"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(UserError, match=message):
        job(text)


def test_a_base_cycle_is_refused():
    Path("a.yml").write_text("_base_: b.yml")
    Path("b.yml").write_text("_base_: a.yml")
    with pytest.raises(UserError, match="cycle: .*a.yml -> .*b.yml -> .*a.yml"):
        read_config("a.yml")


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(codec):
    text = bundled_configs()["toy.yml"].read_text()
    Path("saved.yml").write_bytes(text.replace("\n", "\r\n").encode(codec))
    assert read_config("saved.yml")[0] == read_config("toy.yml")[0]


def test_inert_keys_are_listed_once(train, capsys):
    keys = ["profiler_options", "Global.character_type", "Global.use_xpu"]
    train(*(f"{key}=null" for key in keys), "Global.max_steps=1")
    assert capsys.readouterr().err.count(f"no effect in taskkit: {', '.join(keys)}") == 1


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.sampled_from(["None", "1e-3", "010", "no", "1.", "", "~", "a: b", "字"]),
)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, database=None)
@given(st.recursive(SCALARS, lambda x: st.lists(x) | st.dictionaries(st.text("ab1"), x)))
def test_a_written_config_reads_back(value):
    assert yaml_io.parse(yaml_io.dump({"key": value}), "text") == {"key": value}


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"a1:-[]{},&*!?<'\"#\n \x07", "<<: ", "!!int ", "&a ", "*a"])))
def test_any_text_parses_or_is_refused_by_name(pieces):
    try:
        yaml_io.parse("".join(pieces), "fuzz.yml")
    except UserError as error:
        assert str(error).startswith("fuzz.yml")


def test_a_global_key_that_a_derived_value_would_override_is_refused(train):
    with pytest.raises(UserError, match="Global.width: the toy task derives this"):
        train("Global.width=9")
