"""What a profile's cap on width costs. The report gathers this study of all models into one table."""

from gtbench import Study

WIDTH_CAP = Study(
    "width_cap",
    {"tuned": {}, "four times as wide": lambda config: {"hidden": 4 * config.hidden}},
    title="What the cap on width costs",
    base="tuned",
    caveat="The other settings were chosen at the capped width.",
)
