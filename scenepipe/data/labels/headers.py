"""The usual names of columns, without case, spaces or punctuation. An earlier line wins."""

from collections.abc import Iterable

from scenepipe.data.user_tables import header_names

PATH = (
    "path filepath imagepath imgpath relativepath",
    "file filename filenames fname image imagename imagefile imagefilename img imgname picture",
    "imageid imgid photo",
    "id name",
)
LABEL = (
    "label",
    "labels labelname classname",
    "class classes category target species breed tag diagnosis",
    "classid labelid categoryid",
    "tags categories findinglabels choice choices taxonomy",
)
TAGS = ("tags keywords genres findinglabels",)
SPLIT = ("split partition",)
GROUP = (
    "group groupid patient patientid subject subjectid participant participantid video videoid "
    "site siteid lesion lesionid case caseid studyid personid seriesid sequenceid seqid slideid",
)
RATER = ("annotator annotatorid rater raterid reader readerid worker workerid labeler labeller",)
# What is neither a class nor a group.
GEOMETRY = ("width height x y w h xmin ymin xmax ymax x1 y1 x2 y2 index unnamed0 size fold kfold",)
QUANTITY = ("age year count nlabels numlabels total sum",)
# What often describes images that class folders have labelled already.
ATTRIBUTE = (
    "sex gender view side laterality camera device source date time license author format",
)
NO_LABEL = GROUP + RATER + GEOMETRY


def rank(column: str, usual: tuple[str, ...]) -> int:
    """0 for the most usual names, and `len(usual)` for any other."""
    [name] = header_names([column])
    return next((at for at, line in enumerate(usual) if name in line.split()), len(usual))


def is_called(column: str, usual: tuple[str, ...]) -> bool:
    return rank(column, usual) < len(usual)


def called(columns: Iterable[str], usual: tuple[str, ...]) -> list[str]:
    """The columns with the most usual name that any of them has."""
    ranks = {column: rank(column, usual) for column in columns if is_called(column, usual)}
    return [column for column, each in ranks.items() if each == min(ranks.values())]


def declared(columns: Iterable[str], typed: str) -> str | None:
    """The column that a param means: the exact name, or else the name in any letter case."""
    columns = list(columns)
    names = dict(zip(header_names(columns), columns, strict=True))
    return typed if typed in columns else names.get(header_names([typed])[0])
