"""Help topics as tables and as the reference page."""

from collections.abc import Iterator

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.io.paths import sample_names
from kimbal_dsl.language.reference import Topic, default_text, method_topic, verb_topic
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.registry import registry


def overview() -> Iterator[Grid | str]:
    """What `kimbal help` shows: every verb, with its methods."""
    yield "A spec is stages joined by `|`:\n\n  resample ksi | mine car(minsup=10%) | eval gmean, auc cv=10"
    names = {verb: [name for name, _ in verb_topic(verb).members] for verb in VERBS} | {
        "data": list(sample_names())
    }
    yield Grid(
        ("verb", "does", "calls"), tuple((v.name, v.text, ", ".join(names[v.name])) for v in VERBS.values())
    )
    yield "`kimbal help NAME` explains any of these, `let` and `tune`. `kimbal --help` lists the commands."


def parameter_grid(topic: Topic) -> Grid:
    rows = tuple((p.name, default_text(p), p.kind.help_text()) for p in topic.parameters)
    return Grid(("parameter", "default", "meaning"), rows)


def topic_blocks(topic: Topic) -> Iterator[Grid | str]:
    """What `kimbal help NAME` shows for one topic."""
    yield f"{topic.title}: {topic.text}"
    if topic.members:
        yield Grid(("call", "does"), topic.members)
    if topic.parameters:
        yield parameter_grid(topic)
    yield f"Example: {topic.example}"


def reference_page() -> str:
    """The Markdown of docs/methods.md."""
    blocks = ["# Methods", "`kimbal help --markdown` writes this page from the methods' declarations."]
    for verb in VERBS:
        methods = sorted(registry().get(verb, ()))
        blocks += _markdown_section("##", verb_topic(verb), list_members=not methods)
        for name in methods:
            blocks += _markdown_section("###", method_topic(verb, name), list_members=False)
    return "\n\n".join(blocks) + "\n"


def topic_markdown(topic: Topic) -> str:
    """One topic as an editor shows it."""
    return "\n\n".join(_markdown_section("####", topic, list_members=False))


def _markdown_section(heading: str, topic: Topic, list_members: bool) -> list[str]:
    blocks = [f"{heading} {topic.title}", topic.text, f"    {topic.example}"]
    if topic.members and list_members:
        blocks.append("\n".join(f"- `{name}`: {text}" for name, text in topic.members))
    if topic.parameters:
        rows = (
            f"| `{name}` | {default and f'`{default}`'} | {text} |"
            for name, default, text in parameter_grid(topic).rows
        )
        blocks.append("\n".join(["| Parameter | Default | Meaning |", "|---|---|---|", *rows]))
    return blocks
