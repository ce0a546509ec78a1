"""Decodes greedily with a language model whose ports are named as optimum names them."""

import numpy as np


def generate(session, inputs, count):
    """Decodes with the key-value cache. Returns the logits: (step, batch, vocabulary)."""
    names = [port.name for port in session.get_outputs()]
    inputs, steps = dict(inputs), []
    for step in range(count):
        outputs = dict(zip(names, session.run(None, inputs), strict=True))
        steps.append(outputs.pop("logits")[:, -1])
        inputs["input_ids"] = steps[-1].argmax(axis=1)[:, None]
        for name, cache in outputs.items():
            # Only the first step computes the keys and values of an encoder's states.
            if step == 0 or ".encoder." not in name:
                inputs[name.replace("present", "past_key_values")] = cache
        for name in inputs.keys() & {"position_ids", "cache_position"}:
            inputs[name] = inputs[name][..., -1:] + 1
        if "attention_mask" in inputs:
            inputs["attention_mask"] = np.pad(inputs["attention_mask"], ((0, 0), (0, 1)), "edge")
        if "use_cache_branch" in inputs:
            inputs["use_cache_branch"] = np.array([True])
    return np.stack(steps)
