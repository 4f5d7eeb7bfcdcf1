"""The back end of `torch.compile(model, backend="polywell")`."""

from polywell.torch.compiler import backend as backend
from polywell.torch.report import GraphReport as GraphReport
from polywell.torch.report import Report as Report
from polywell.torch.report import record as record
