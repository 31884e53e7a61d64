"""The usual names of columns. A name settles which column is meant where values cannot."""

from collections.abc import Iterable

from scenepipe.data.user_tables import header_names

# Without case, spaces or punctuation. An earlier line wins over a later one.
PATH = (
    "path filepath imagepath imgpath relativepath",
    "file filename fname image imagename imagefile imagefilename img imgname image photo",
    "imageid imgid",
    "id name",
)
LABEL = (
    "label",
    "labels labelname classname",
    "class classes category target species breed tag diagnosis",
    "classid labelid categoryid",
    "tags categories findinglabels choice choices",
)
SPLIT = ("split",)
MAYBE_SPLIT = ("set subset partition dataset datasets",)  # These can also name an origin.
GROUP = ("group groupid", "patient patientid subject subjectid video videoid site siteid")
OTHER_GROUP = ("lesion lesionid case caseid studyid personid seriesid sequenceid seqid slideid",)
GEOMETRY = ("width height x y w h xmin ymin xmax ymax x1 y1 x2 y2 index unnamed0",)
LIST = ("labels tags classes categories findinglabels genres keywords attributes",)
TAGS = ("tags",)
RATER = ("annotator annotatorid rater raterid reader readerid worker workerid labeler labeller",)
SIDE_NUMBER = ("age fold kfold year id size count nlabels numlabels total sum",)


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
