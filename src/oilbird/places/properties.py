"""State a result's problem by the properties A to G of Schubert and Neubert (2021)."""

from typing import Any

from oilbird.places.database import Database
from oilbird.places.descriptors import RadarView

UNKNOWN = "not known from the data"


def properties(summary: dict[str, Any], database: Database) -> dict[str, str]:
    """From the summary of a job. Shares are the diagnosis's estimates."""
    stages, sets, truth = summary["stages"], summary["diagnosis"], summary.get("truth")
    queries, online = summary["query_frames"], "queries" not in sets

    def each(key: str, form: str = "{:.0%}") -> str:
        return ", ".join(f"{form.format(found[key])} in the {name}" for name, found in sets.items())

    if online:
        knowledge = "each frame is matched to its past; vocabulary and means come from the whole set"
    elif stages["standardize"] in ("set", "condition"):
        knowledge = "offline: the database and the mean of the queries are known in advance"
    else:
        knowledge = "the database is known in advance; once the stages are chosen, queries come one at a time"
    unseen = f"{1 - summary['accepted'] / queries:.0%} of the queries were not recognised"
    if truth:
        unseen += f"; {1 - summary['queries_with_a_match'] / queries:.0%} have no true match"
    is_radar = isinstance(database.descriptor, RadarView)
    in_order = all(found["ordered"] for found in sets.values())
    return {
        "A1 sensors": "radar and its odometry"
        if is_radar
        else "camera only"
        if database.extracts
        else UNKNOWN,
        "A2 online or offline": knowledge,
        "A3 unseen places": unseen,
        "A4 assumptions": "order is used" if stages["sequence"] != "none" else "no sequence stage is used",
        "B1 viewpoint": f"within {truth['tolerance']:g} {truth['unit']}, by {truth['source']}"
        if truth
        else UNKNOWN,
        "B2 places": "continuous" if sets["database"]["ordered"] else "separate",
        "B3 motion": UNKNOWN,
        "C1 all matches": "scored apart from the single best",
        "C2 candidates": "scored as recall at K",
        "C3 output": "similarities, and a decision for each query",
        "D1 size": f"{summary['database_frames']:,} frames, {queries:,} queries",
        "D2 time": f"{summary['matching_ms']:.1f} ms a query, once it is described",
        "D3 storage": f"{4 * (stages['pca'] or database.vectors.shape[1]):,} bytes a frame in the index",
        "E1 environment": f"aliased frames: {each('aliased')}; blank frames: {each('blank')}",
        "E2 platform": UNKNOWN,
        "F1 appearance change": UNKNOWN,
        "F2 kind of conditions": "taken to be discrete",
        "F3 conditions within a set": each("conditions", "{}"),
        "F4 knowledge of conditions": "none was given",
        "G1 sequences": "yes" if in_order else "no",
        "G2 speed": {"filter": "may change", "seqslam": "taken to be steady", "none": "unused"}[
            stages["sequence"]
        ],
        "G3 loops": each("looped") if in_order else "no sequence",
        "G4 stops": each("stopped") if in_order else "no sequence",
    }
