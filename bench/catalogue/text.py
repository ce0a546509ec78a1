"""Text models from transformers, through PyTorch's own exporters."""

import torch
import transformers

from bench.catalogue import Model, pytorch, tokens


class HiddenStates(torch.nn.Module):
    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        return self.encoder(input_ids=ids, attention_mask=mask, token_type_ids=types)[0]


def encoder(model: Model, name: str, dynamo: bool) -> None:
    module = HiddenStates(transformers.AutoModel.from_pretrained(name))
    samples = tokens.samples(transformers.AutoTokenizer.from_pretrained(name))
    axes = {0: "batch", 1: "sequence"}
    pytorch.export(model, module, samples["sentences"], ["last_hidden_state"], axes, dynamo)
    for sample, inputs in samples.items():
        pytorch.add_sample(model, module, sample, inputs, "last_hidden_state")


class T5Part(torch.nn.Module):
    """The encoder, or with three inputs the decoder, which has no cache."""

    def __init__(self, whole: torch.nn.Module) -> None:
        super().__init__()
        self.whole = whole

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, states: torch.Tensor | None = None
    ) -> torch.Tensor:
        if states is None:
            return self.whole.encoder(input_ids=ids, attention_mask=mask)[0]
        return self.whole(
            decoder_input_ids=ids, attention_mask=mask, encoder_outputs=(states,), use_cache=False
        )[0]


def t5(model: Model, name: str, part: str) -> None:
    """The decoder's sample is the model's own greedy answer to each prompt."""
    whole = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        name, attn_implementation="eager"
    ).eval()
    prompts = ["Translate to German: The house is small.", "What colour is the sky?"]
    encoded = transformers.AutoTokenizer.from_pretrained(name)(
        prompts, padding=True, return_tensors="pt"
    )
    module, mask = T5Part(whole), encoded["attention_mask"]
    given, output = {"input_ids": encoded["input_ids"], "attention_mask": mask}, "hidden_states"
    if part == "decoder":
        with torch.no_grad():
            states = module(*given.values())
        answers = whole.generate(**given, do_sample=False, max_new_tokens=8)[:, :-1].contiguous()
        given, output = {"input_ids": answers, "attention_mask": mask, "states": states}, "logits"
    inputs = {key: value.numpy() for key, value in given.items()}
    pytorch.export(model, module, inputs, [output], {}, dynamo=True)
    pytorch.add_sample(model, module, "prompts", inputs, output)
