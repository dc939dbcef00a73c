from . import conventions as conventions
from . import experiments as experiments
from . import plots as plots
from . import theory as theory
from . import torch as torch
from ._common import DataWarning as DataWarning
from ._common import HookeWarning as HookeWarning
from ._losses import Huber as Huber
from ._losses import Quantile as Quantile
from ._losses import Tweedie as Tweedie
from .conventions import convert as convert
from .conventions import convert_elastic_net as convert_elastic_net
from .estimators._linear import LinearClassifier as LinearClassifier
from .estimators._linear import LinearRegressor as LinearRegressor
from .estimators._loading import load as load
from .estimators._mlp import MLPClassifier as MLPClassifier
from .estimators._mlp import MLPRegressor as MLPRegressor
from .penalties import L1 as L1
from .penalties import L2 as L2
from .penalties import ElasticNet as ElasticNet
from .penalties import GaussianPrior as GaussianPrior
from .penalties import InputSparsity as InputSparsity
from .penalties import Penalty as Penalty
from .search import SearchResult as SearchResult
from .tables._column import Spelling as Spelling

__version__: str
