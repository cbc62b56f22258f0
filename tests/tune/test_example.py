import ast
import json
from pathlib import Path

NOTEBOOK = Path(__file__).parents[2] / "examples" / "tour.ipynb"


def test_the_notebook_runs_and_shows_its_figures():
    names, shown = {}, []
    for cell in json.loads(NOTEBOOK.read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            tree = ast.parse("".join(cell["source"]))
            last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
            exec(ast.unparse(tree), names)
            shown.append(eval(ast.unparse(last), names) if last else None)
    assert sum("<img" in one._repr_html_() for one in shown if hasattr(one, "_repr_html_")) == 3
    assert [one._repr_png_()[1:4] for one in shown if hasattr(one, "_repr_png_")] == [b"PNG"]
    assert shown[-1].keys() == {"learning_rate", "n_steps"} and len(names["study"].trials) == 10
