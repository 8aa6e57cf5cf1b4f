"""What a reader must know to trust a cost: where its price came from, and why it is only a bound."""

from console.config.price import ListPrice, Price
from console.records import Role


def cost_notes(side: Role, price: Price | None, upper_bound: bool) -> list[str]:
    notes = [f"{side}: {price.label}"] if isinstance(price, ListPrice) else []
    if price and price.example:
        notes.append(
            f"{side}: its costs are at an example price of {price.described} for a million tokens, and are not "
            f"money spent. With real rates in {side}.price, set {side}.price.example to false."
        )
    if upper_bound and price and price.cached_input is None:
        flag = "" if side == "judge" else f", or as a third number in --{side}-price"
        notes.append(
            f"{side}: its cost is an upper bound. The provider reported cached prompt tokens, and the price has "
            f"no rate for them. Give one as {side}.price.cached_input{flag}."
        )
    return notes


def unpriced_edge_note(consequence: str) -> str:
    return (
        f"edge: it is on another machine and has no price, so {consequence}. Set edge.price. For a server of "
        "your own, that is {input: 0, output: 0}."
    )
