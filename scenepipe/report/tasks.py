"""The one place where the report asks which task it has."""

from scenepipe.core.records import TaskName
from scenepipe.report.multi_label import MultiLabelResults
from scenepipe.report.single_label import SingleLabelResults

RESULTS: dict[TaskName, type[SingleLabelResults | MultiLabelResults]] = {
    TaskName.SINGLE: SingleLabelResults,
    TaskName.MULTI: MultiLabelResults,
}
