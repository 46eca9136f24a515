import dataclasses
import re
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest

import refsdal as rd
from refsdal.imaging.psf import GaussianPsf
from refsdal.lensing.profiles import MASS_PROFILES
from refsdal.light.profiles import LIGHT_PROFILES
from refsdal.runs.config import FitConfig, parse_config
from refsdal.runs.config_keys import keys_text
from refsdal.runs.config_model import model_table, read_model
from refsdal.runs.config_outline import KEYS_FILE, check_outline
from refsdal.runs.config_text import toml_text

FULL = """
cosmology = { h0 = { uniform = [0, 150] }, omega_m = 0.3 }

[lens]
z = 0.295
position = [80, 81.5]
[lens.mass]
slope = { normal = [2.0, 0.2] }
center = { ref = "lens.light.center", scatter = 0.1 }
[source]
z = 0.654
light.size = 50

[galaxies."Étoile 1"]
position = { east = 0.1, north = 0.55 }
mass = { type = "sie", q = 1.0, theta_e = { log_uniform = [0.01, 0.5] } }
light = [{ type = "sersic" }, "exponential"]

[data.acs]
image = "sci.fits[SCI]"
exposure_time = 1980
noise = "sigma.fits"
kernel_size = 21

[data.vlbi]
visibilities = "lens.uvfits"
flag = ["EF-JB", { antennas = "MC", start = 2012-10-21T03:00:00 }]

[quasar.images]
A = [46.8, 66.7]
B = { pixel = [46.2, 90.7], data = "acs" }
C = { east = { normal = [1, 0.01] }, north = { ref = "quasar.images.A.north" } }

[delays]
"A-B" = [0.7, 1.4]
"C-B" = [-0.4, 2.0]
covariance = [[2, 1], [1, 4]]

[variants]
weights = "evidence"
"source.light.size" = [56, "default"]
quasar.astrometric_error = [0.001, 0.01]
"lens.mass" = [{ type = "sie" }, [{ type = "nfw" }, { type = "sersic", n = 4 }]]
"lens.mass.slope" = [2, { uniform = [1.8, 2.2] }]

[sampler]
seed = 7

[simulate]
anything = 1
"""


def parsed(text, root="."):
    config = parse_config(tomllib.loads(text), root)
    check_outline(tomllib.loads(text))  # The first look refuses nothing that is right.
    return config


def test_the_tables_mean_the_same_as_the_python():
    config = parsed(FULL)
    mass = rd.PowerLaw(slope=rd.Normal(2.0, 0.2), center=rd.Ref("lens.light.center", 0.1))
    images = {
        "A": (46.8, 66.7),
        "B": rd.Pixel(46.2, 90.7, "acs"),
        "C": rd.Position(rd.Normal(1.0, 0.01), rd.Ref("source.quasar.images.A.north")),
    }
    satellite = rd.Galaxy(
        position=rd.Position(0.1, 0.55),
        mass=rd.SIE(q=1.0, theta_e=rd.LogUniform(0.01, 0.5)),
        light=[rd.Sersic(), rd.Exponential()],
    )
    assert config.model == rd.Model(
        lens=rd.Galaxy(z=0.295, position=(80, 81.5), mass=mass),
        source=rd.Galaxy(z=0.654, light=rd.Pixels(50), quasar=rd.Quasar(images)),
        galaxies={"Étoile 1": satellite},
        data={"acs": rd.Band(kernel_size=21)},
        cosmology=rd.Cosmology(),
    )
    variants = {
        "source.light.size": [56, None],
        "source.quasar.astrometric_error": [0.001, 0.01],
        "lens.mass": [rd.SIE(), (rd.NFW(), rd.SersicMass(n=4.0))],
        "lens.mass.slope": [2.0, rd.Uniform(1.8, 2.2)],
    }
    assert config.settings == rd.FitSettings(variants, "evidence", seed=7)
    assert list(config.data_sets) == ["acs", "vlbi", "delays"]
    assert config.other == {"simulate": {"anything": 1}}


def test_a_written_configuration_reads_back_the_same():
    config = parsed(FULL)
    assert parsed(config.text()) == config


class Ring(rd.MassProfile):
    size: float = dataclasses.field(default=1.0, metadata={"bounds": (0, 9), "unit": ""})

    def deflection(self, x, y):
        return x, y

    def potential(self, x, y):
        return x


def test_every_profile_and_a_filled_in_band_read_back_the_same():
    model = rd.Model(
        lens=rd.Galaxy(
            mass=[Ring(size=rd.Uniform(1.0, 2.0)), *(profile() for profile in MASS_PROFILES.values())],
            shear=(),
            light=[profile() for profile in LIGHT_PROFILES.values()],
        ),
        source=rd.Galaxy(quasar=rd.Quasar()),
        data={"a": rd.Band(2.5, 2, True, 31, rd.Position(rd.Normal(0.0, 0.1)), GaussianPsf.default(True))},
        ddt_model=rd.LogUniform(100.0, 1e5),
    )
    assert read_model(tomllib.loads(toml_text(model_table(model)))) == model


def test_a_prior_from_a_file_is_written_as_its_quantiles(tmp_path):
    samples = np.random.default_rng(0).normal(0.05, 0.02, 4000)
    np.savetxt(tmp_path / "kappa.csv", samples, header="kappa_ext", comments="")
    config = parsed('lens.mass = { type = "sheet", kappa = { file = "kappa.csv" } }', tmp_path)
    prior = parsed(FitConfig(config.model).text()).model.lens.mass.kappa
    assert prior.from_normal(np.array([0.0, 1.0])) == pytest.approx([0.05, 0.07], abs=0.002)
    assert (prior.quantiles == config.model.lens.mass.kappa.quantiles).all()


QUAD = "quasar.images = { A = [1, 2], B = [3, 4], C = [5, 6] }\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[lense]", "lense: unknown key; did you mean 'lens'?"),
        ("lens.mass.slop = 2", "lens.mass.slop: unknown key; did you mean 'slope'?"),
        ("lens = 0.3", "lens: is 0.3; give a table"),
        ('lens.z = "0.3"', 'lens.z: is "0.3"; give a number'),
        ("lens.z = nan", "lens.z: is NaN; give a finite number"),
        ("lens.z = 0.7\nsource.z = 0.3", "source.z: the source (z = 0.3) is not behind the lens"),
        (
            'lens.mass.type = "powerlaw"',
            "lens.mass.type: no profile is 'powerlaw'; did you mean 'power_law'?",
        ),
        ("galaxies.g.mass.q = 1", "galaxies.g.mass.type: missing; choose from power_law"),
        ("lens.mass.slope = [1.8, 2.2]", "lens.mass.slope: is [1.8, 2.2]; give a number, a prior such as"),
        ("lens.mass.slope = true", "lens.mass.slope: is true; give a number"),
        ("lens.mass.slope = 4", "lens.mass.slope: 4.0 is unphysical; keep it within [1, 3]"),
        ("lens.mass.slope = { uniform = [2.2, 1.8] }", "lens.mass.slope: a uniform prior needs"),
        ("lens.mass.slope = { normal = [2] }", "lens.mass.slope.normal: is [2]; give [mean, sigma]"),
        ("lens.mass.slope = { unifrom = [1, 2] }", "lens.mass.slope.unifrom: unknown key; did you mean"),
        ("lens.mass.slope = { uniform = [1, 2], normal = [2, 1] }", "lens.mass.slope: is {"),
        ('lens.mass.slope = { file = "no.csv" }', "lens.mass.slope: no.csv: cannot be read"),
        ('lens.mass.q = { ref = "lens.ligt.q" }', "lens.mass.q.ref: the model has no 'lens.ligt.q'; did"),
        ('lens.mass.q = { ref = "lens.light.q", scatter = -1 }', "lens.mass.q.scatter: is -1; give"),
        ("lens.mass = { q = 0.8, e1 = 0.1 }", "lens.mass: give either q and angle"),
        ("lens.mass.center = { x = 0, y = 0 }", "lens.mass.center: is {"),
        ("lens.position = [1, 2, 3]", "lens.position: is [1, 2, 3]; give a pixel as [x, y]"),
        ('lens.position = { pixel = [1, 2], data = "b" }', "lens.position.data: no data set is 'b'"),
        ("source.light.size = 60.5", "source.light.size: is 60.5; give a whole number"),
        ("source.light.size = 6000", "source.light.size is 6000; give a whole number of nodes"),
        ('galaxies."a.b".z = 1', "galaxies: 'a.b' cannot be a name"),
        ('[data]\nimage = "a.fits"', "data.image: each data set needs a name"),
        ('data.a.psf = "p.fits"', "data.a: give the file as one of image and visibilities"),
        ('data.a.image = ""', 'data.a.image: is ""; give a file'),
        ('data.a.imag = "a.fits"', "data.a.imag: unknown key; did you mean 'image'?"),
        ('data.a = { image = "a", pixel_scale = "0.05" }', 'data.a.pixel_scale: is "0.05"; give a number'),
        ('data.a = { image = "a", psf = 3 }', "data.a.psf: is 3; give a file's path"),
        ('data.a = { image = "a", kernel_size = 20 }', "data.a.kernel_size: give an odd number"),
        ('data.a = { visibilities = "a", size = 2 }', "data.a.size: Input should be greater"),
        ("quasar.images.A = [1, 2]", "quasar.images: a lensed quasar has at least two images"),
        (QUAD + 'delays."A-E" = [1, 2]', "delays.A-E: there is no image 'E'; use A, B, C"),
        (QUAD + 'delays."A-B" = 3', 'delays.A-B: is 3; give "X-Y" = [days, error]'),
        (QUAD + 'delays."A-B" = [3, 0]', "delays.A-B: give [days, error] with a positive error"),
        ('delays."A-B" = [1, 2]', "delays.A-B: there is no image 'A'; list the images"),
        ('variants."source.light.sise" = [40]', "variants: the model has no 'source.light.sise'; did you"),
        ('variants."source.light.size" = 40', "variants.source.light.size: is 40; give a list"),
        ('variants."source.light.size" = [40, 4]', "variants.source.light.size is 4; give a whole number"),
        ('variants."lens.mass.slope" = [2, 4]', "variants.lens.mass.slope: 4.0 is unphysical"),
        ('variants.weights = "best"', "variants.weights: is 'best'; give"),
        ("sampler.chains = 1", "sampler.chains: is 1; give a whole number from 2"),
    ],
)
def test_a_fault_gets_one_line_with_its_key(text, message):
    with pytest.raises(rd.InputError) as caught:
        parse_config(tomllib.loads(text), origin="lens.toml")
    assert str(caught.value).startswith(f"lens.toml: {message}")
    assert "\n" not in str(caught.value)
    try:
        check_outline(tomllib.loads(text))
    except rd.InputError as early:  # The first look may leave a fault to the reader, but never rewords it.
        assert f"lens.toml: {early}" == str(caught.value)


def test_the_reference_of_keys_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "list_keys.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/list_keys.py"
    assert KEYS_FILE.read_text(encoding="utf-8") == keys_text(), "run python -m refsdal.runs.config_keys"


def test_the_examples_in_the_manual_are_read():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    first, *additions = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    for addition in ["", *additions]:
        assert list(parsed(f"{first}\n{addition}").data_sets) == ["acs", "delays"]
