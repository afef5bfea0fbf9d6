from kimbal_dsl.methods.registry import registry

# The smallest pipeline that puts each verb's method to work.
PIPELINE_TEMPLATES = {
    "links": "{} | fit wvrn",
    "aggregate": "{} | fit tree",
    "reduce": "{} | fit tree",
    "resample": "{} | fit tree",
    "discretize": "{} | mine car",
    "prune": "mine car | {}",
    "vote": "mine car | {}",
    "decide": "fit logistic | {}",
}


def pytest_generate_tests(metafunc):
    """`pipeline` runs a test for every method of tables, and `graph_pipeline` for every method of graphs."""
    for name, on_graphs in (("pipeline", False), ("graph_pipeline", True)):
        if name in metafunc.fixturenames:
            methods = [
                method
                for by_name in registry().values()
                for method in by_name.values()
                if ("graph" in method.takes if on_graphs else method.takes != ("graph",))
                and method.name != "saved"  # It learns nothing.
            ]
            stages = [f"{method.verb} {method.name}" for method in methods]
            specs = [PIPELINE_TEMPLATES.get(stage.split()[0], "{}").format(stage) for stage in stages]
            metafunc.parametrize(name, specs, ids=stages)
