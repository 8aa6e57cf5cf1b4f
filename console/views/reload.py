"""The sentence that says how a gateway's reload went."""


def reload_sentence(changed: list[str], refusal: str | None) -> str:
    if refusal:
        return f"The reload was refused, and the old policy goes on: {refusal}"
    return f"Reloaded the policy. Changed: {', '.join(changed) or 'nothing'}."
