"""On random graphs, an output computed alone has the bits that it has in a whole run."""

from random_graphs.generate import generate
from support import assert_same_bits, make_session


def test_each_output_alone_is_that_of_a_whole_run():
    checked = 0
    for seed in range(300):
        model, feeds = generate(seed)
        names = [output.name for output in model.graph.output]
        if len(names) < 2:
            continue
        session = make_session(model)
        for feed in feeds[:-1]:  # The last may be empty, which some graphs refuse.
            for name, whole in zip(names, session.run(None, feed), strict=True):
                assert_same_bits(session.run([name], feed)[0], whole)
                checked += 1
    assert checked > 300
