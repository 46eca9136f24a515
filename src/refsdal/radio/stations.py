"""A global VLBI array at 18 cm: the EVN, the VLBA and Green Bank, as they observed MG J0751+2716.

Positions are from the SCHED catalogue (NRAO and JIVE; geodetic solution by D. Gordon), rounded to a metre.
Sensitivities are the nominal ones of the EVN Observation Planner (B. Marcote, JIVE).
"""

from typing import NamedTuple


class Station(NamedTuple):
    name: str
    x: float  # geocentric and right-handed, in metres
    y: float
    z: float
    sefd: float  # system equivalent flux density, in Jy


GLOBAL_ARRAY = (
    Station("EF", 4_033_947, 486_991, 4_900_431, 19),  # Effelsberg
    Station("JB", 3_822_626, -154_106, 5_086_486, 65),  # Jodrell Bank Lovell
    Station("WB", 3_828_446, 445_224, 5_064_922, 150),  # Westerbork
    Station("MC", 4_461_370, 919_597, 4_449_559, 700),  # Medicina
    Station("TR", 3_638_559, 1_221_970, 5_077_037, 300),  # Torun
    Station("ON", 3_370_966, 711_466, 5_349_664, 310),  # Onsala 25m
    Station("SH", -2_831_688, 4_675_733, 3_275_327, 670),  # Sheshan
    Station("UR", 228_310, 4_631_923, 4_367_064, 300),  # Urumqi
    Station("SV", 2_730_174, 1_562_443, 5_529_969, 360),  # Svetloe
    Station("ZC", 3_451_207, 3_060_376, 4_391_915, 300),  # Zelenchukskaya
    Station("BD", -838_201, 3_865_752, 4_987_671, 330),  # Badary
    Station("NT", 4_934_563, 1_321_202, 3_806_485, 784),  # Noto
    Station("RO", 4_849_093, -360_181, 4_115_109, 35),  # Robledo 70m
    Station("SC", 2_607_849, -5_488_069, 1_932_740, 314),  # St Croix
    Station("HN", 1_446_375, -4_447_940, 4_322_306, 314),  # Hancock
    Station("NL", -130_873, -4_762_317, 4_226_851, 314),  # North Liberty
    Station("FD", -1_324_009, -5_332_182, 3_231_962, 314),  # Fort Davis
    Station("LA", -1_449_753, -4_975_299, 3_709_124, 314),  # Los Alamos
    Station("PT", -1_640_954, -5_014_816, 3_575_412, 314),  # Pie Town
    Station("KP", -1_995_679, -5_037_318, 3_357_328, 314),  # Kitt Peak
    Station("OV", -2_409_151, -4_478_573, 3_838_617, 314),  # Owens Valley
    Station("BR", -2_112_065, -3_705_357, 4_726_814, 314),  # Brewster
    Station("MK", -5_464_075, -2_495_248, 2_148_298, 314),  # Mauna Kea
    Station("GB", 882_590, -4_924_872, 3_943_729, 10),  # Green Bank
)
