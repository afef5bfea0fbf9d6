from pathlib import Path

from kimbal_dsl.datasets import loading
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.tui.editing.buffer import Buffer
from kimbal_dsl.views.spec_checker import SpecChecker

SPEC = "data iris | fit tree | eval accuracy cv=2"


async def open_editor(user, text):
    Path("a.kim").write_text(text)
    user.app.edit(Buffer.open(Path("a.kim")))
    await user.sees("^r Run")
    await user.press("end")
    return user.app.screen.area


async def test_completion_by_keys_and_by_mouse(dashboard):
    async with dashboard() as user:
        area = await open_editor(user, "data iris | mine c")
        await user.press("a", "enter", "(", "m", "i")
        await user.sees("minconf=")
        await user.press("down", "down", "tab")
        await user.click("the default")
        await user.until(lambda: area.text == "data iris | mine car(minconf=60%")


async def test_enter_after_a_whole_word_starts_a_line(dashboard):
    async with dashboard() as user:
        area = await open_editor(user, "resample smot")
        await user.press("e", "enter")
        assert area.text == "resample smote\n"


async def test_columns_are_offered_while_the_file_cannot_be_used(dashboard):
    Path("t.csv").write_text("dose [mg],price\n" + "".join(f"{i % 2},{i * 1.37}\n" for i in range(200)))
    async with dashboard() as user:
        area = await open_editor(user, 'data "t.csv"(target=do) | fit tree')
        await user.sees("1 fault")
        area.move_cursor((0, 22))
        await user.press("tab")
        await user.sees('target="dose [mg]")', "ready to run")


async def test_a_half_typed_data_stage_is_offered_its_own_columns(dashboard):
    Path("t.csv").write_text("dosage,y\n" + "1,a\n2,b\n" * 10)
    async with dashboard() as user:
        area = await open_editor(user, "fit tree")
        await user.sees("ready to run")
        area.replace('data "t.csv"(drop', (0, 0), area.document.end, maintain_selection_offset=False)
        await user.press("=")
        assert not any("clump" in completion.text for completion in area._completions)
        await user.sees("dosage")
        assert [completion.text for completion in area._completions] == ["dosage", "y"]


async def test_a_data_file_opens_as_a_starter_spec(dashboard):
    Path("clinic.csv").write_text("age,relapse\n" + "".join(f"{i % 17},{i % 17 > 11}\n" for i in range(80)))
    async with dashboard() as user:
        await user.sees("Data in this folder", "clinic.csv")
        await user.press("enter")
        await user.sees("clinic.kim", "ready to run", "80 rows")


async def test_tidying_can_be_undone(dashboard):
    async with dashboard() as user:
        area = await open_editor(user, "fit   tree # mine")
        await user.press("f4")
        assert area.text.startswith("fit tree ") and area.text.endswith("# mine\n")
        await user.press("ctrl+z")
        assert area.text == "fit   tree # mine"


async def test_faults_come_and_go_as_one_types(dashboard):
    async with dashboard() as user:
        await open_editor(user, "mine car(minsupp=5%)")
        await user.sees("1:10", "did you mean `minsup`?")
        assert [s.text for s in user.strips[2] if s.style.underline] == ["minsupp"]
        await user.press("f8", "ctrl+right", "backspace")
        await user.sees("ready to run", "mine car › minsup")
        await user.press("f1")
        await user.sees("Default: `", "Save and run")


async def test_one_key_saves_and_runs(dashboard):
    async with dashboard() as user:
        await open_editor(user, SPEC)
        await user.press("0", "ctrl+r")
        await user.sees("21/21 fits", "done in")
        assert Path("a.kim").read_text() == SPEC + "0"
        await user.press("e")
        await user.sees("cv=20", "saved")


async def test_a_faulty_spec_is_saved_but_not_run(dashboard):
    async with dashboard() as user:
        await open_editor(user, SPEC)
        await user.press("x", "ctrl+r")
        await user.sees("cannot run")
        assert user.app.job is None
        assert Path("a.kim").read_text() == SPEC + "x"


async def test_unsaved_text_comes_back_and_can_be_discarded(dashboard):
    async with dashboard() as user:
        await open_editor(user, SPEC)
        await user.press("5")
        await user.until(Path("a.kim.draft").exists)
    async with dashboard() as user:
        await user.sees("a.kim unsaved")
        await user.press("enter")
        await user.sees("cv=25", "● unsaved")
        await user.press("escape", "d")
        await user.sees("Examples")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("a.kim", SPEC)]


async def test_a_file_changed_elsewhere_is_not_overwritten_unasked(dashboard):
    async with dashboard() as user:
        await open_editor(user, SPEC)
        Path("a.kim").write_text("theirs")
        await user.press("5", "ctrl+s")
        await user.sees("holds other text")
        await user.press("enter", "f2", "b", "enter")
        await user.sees("b.kim", "saved")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "a.kim": "theirs",
        "b.kim": SPEC + "5",
    }


def test_saving_keeps_a_link_and_the_mode():
    Path("real.kim").write_text("old")
    Path("real.kim").chmod(0o600)
    Path("a.kim").symlink_to("real.kim")
    buffer = Buffer.open(Path("a.kim"))
    buffer.text = "new"
    buffer.save(buffer.path)
    assert Path("a.kim").is_symlink()
    assert (Path("real.kim").read_text(), Path("real.kim").stat().st_mode & 0o777) == ("new", 0o600)


def test_editing_a_run_keeps_the_data_that_it_was_given():
    Path("a.kim").write_text("fit tree")
    spec = SpecText.read(Path("a.kim"))
    assert Buffer.from_plan(prepare_study(spec).plan).path == Path("a.kim")
    buffer = Buffer.from_plan(prepare_study(spec, "pima").plan)
    assert (buffer.path, buffer.text) == (Path("a-2.kim"), "data pima | fit tree\n")


def test_data_is_read_again_only_when_it_changes(monkeypatch):
    reads, load = [], loading.load
    monkeypatch.setattr(loading, "load", lambda *args, **kwargs: reads.append(1) or load(*args, **kwargs))
    checker, rows = SpecChecker(), []
    for copies, method in [(5, "fit tree"), (None, "mine car"), (6, "mine car")]:
        if copies:
            Path("t.csv").write_text("x,y\n" + "1,a\n2,b\n" * copies)
        rows.append(checker.check(SpecText(f'data "t.csv" | {method}')).study.trials[0].dataset.report.rows)
    assert (rows, len(reads)) == ([10, 10, 12], 2)
