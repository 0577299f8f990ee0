"""What the workflow scores with."""

from woodlot.evaluation.confusion import confusion_of as confusion_of
from woodlot.evaluation.intervals import Replicates as Replicates
from woodlot.evaluation.metrics import constant_scored as constant_scored
