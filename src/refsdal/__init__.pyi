from .errors import InputError as InputError
from .inference.parameters import Ref as Ref
from .inference.priors import Empirical as Empirical
from .inference.priors import LogUniform as LogUniform
from .inference.priors import Normal as Normal
from .inference.priors import Uniform as Uniform
from .lensing.geometry import Position as Position
