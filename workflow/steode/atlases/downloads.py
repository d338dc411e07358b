"""The source URLs and checksums of the atlas files. docs/atlases.md gives their provenance."""

from functools import partial
from pathlib import Path

from steode.atlases.cache import Download, SourceError
from steode.atlases.catalogue import SCHAEFER_SIZES
from steode.errors import InputError
from steode.imaging import cifti

# The second URL is nilearn's mirror, for when the first host's certificate fails verification.
_AAL_URLS = (
    "https://www.gin.cnrs.fr/AAL_files/aal_for_SPM12.tar.gz",
    "https://osf.io/s94qg/download",
)
_AAL_CHECKSUMS = {
    "aal/atlas/AAL.nii": "sha256:91e8ec62a293c2a28c8e7343f37abb978ab941c5e26fbc496945c66d073a2cd8",
    "aal/atlas/AAL.xml": "sha256:1a0f2bb952b700fa94f5156b544cf238f2e8d0e0e5ebedaefac835938b7609f3",
}

# The commit is only a fallback: no branch or tag contains it, so GitHub may delete it.
_GLASSER_BASE_URLS = [
    f"https://raw.githubusercontent.com/PennLINC/xcp_d/{revision}/xcp_d/data/atlases/atlas-Glasser"
    for revision in ("0.10.7", "5e198ae6078f158b03b56419b9591855f2e9b7c5")
]
_GLASSER_CHECKSUMS = {
    "atlas-Glasser_dseg.tsv": (
        "sha256:fe20bdf9de01cf42bda1a7e2e0514f2ce3faf0107ffc3a86bcc8ee10ef2796cc"
    ),
    "atlas-Glasser_space-MNI152NLin6Asym_res-01_dseg.nii.gz": (
        "sha256:58226b24a1f387198908c60c5662d85f3d28c09807b22eabe6cfea1f64182963"
    ),
    "atlas-Glasser_space-fsLR_den-32k_dseg.dlabel.nii": (
        "sha256:f3315dd22c10c64234a38dde923db05fafa2c137b3874bec9e49fee85edce9a6"
    ),
}

# The commit of tag v0.14.3-Update_Yeo2011_Schaefer2018_labelname. Earlier revisions have other
# region names and order, and later revisions have other vertex labels in the dlabel files.
_SCHAEFER_BASE_URL = (
    "https://raw.githubusercontent.com/ThomasYeoLab/CBIG/d1454a611f7de10a3b36665e6fbb3fb6c770d140/"
    "stable_projects/brain_parcellation/Schaefer2018_LocalGlobal/Parcellations"
)
_SCHAEFER_TABLE_CHECKSUMS = {
    100: "sha256:542de73a04c37a12bd80c9dba31b5d1e98ece57e31a79f022c0eaa6af3146984",
    200: "sha256:8b6f9643d8ba87e12062b22e164e82835a18ee63055119f92ce2ca5c6688dc95",
    300: "sha256:1793a5f124814b613930d47a9bcfdba4007da4fe04dea0c4e15db0e48eeec571",
    400: "sha256:53982b50021d4966aa612da0fe31b585cbf54d2cd53d42b68c3e4237c1fe4765",
    500: "sha256:c5a926edf5b588fae98de75eca5db337248fcbf7a271bef15d9f4fdc4018e2dc",
    600: "sha256:c850799a0ba95cd9cb376aff88abb89891b87a1b770b6935fb7fa1e836522ee7",
    700: "sha256:5c605181904a0920f2c4758c71984660144de225f1787a29aa1786a838542722",
    800: "sha256:aa782d9af0cf8e9a7658b2a4865b7801421f6fdb560ed4f0f3602491e57644cd",
    900: "sha256:f9d57ba28c2aafafc7f549621507d554c6696726bad02764ff71f0b1b8a43425",
    1000: "sha256:09657cbf777c9ab6924f394a39fe54d7acece40f792bdfc64374fb40f8f903f8",
}
_SCHAEFER_VOLUME_CHECKSUMS = {
    100: "md5:d9abc22bdda96f8cb46d70d62cb1b070",
    200: "sha256:4acee11cf3f11f744334a5a2f00b9c7d215720651dfadf2a8a1f40e9a5338343",
    300: "md5:c6e4fa64fad3f56a146b9ec9dff565d4",
    400: "sha256:b275e31a5052434a2202f5ef0d6fd2e3cfa539453ae3af3975bf9bbeef58fd4c",
    500: "md5:496b139c53b9a2dcc34563a6977a6fe3",
    600: "md5:4c81bca7608f9205317c3b163ad64c30",
    700: "md5:f4391246c9ca0af8566db4006c4f9df0",
    800: "md5:97ac4e218ba80675dbd01c0a24f83cbd",
    900: "md5:41ac333929523e7f2db54ba6d690fbda",
    1000: "md5:621626ea22c061034aa6e0a615722c02",
}
_SCHAEFER_MAX_EMPTY_PARCELS = 2
"""Up to two of the 1000 parcels have no vertex on the fsLR 32k mesh."""


def _validate_schaefer_dlabel(parcel_count: int, path: Path) -> None:
    """Raise `SourceError` unless `path` is a dlabel file of `parcel_count` 17-network parcels."""
    try:
        regions = cifti.label_regions(path)
    except InputError:
        raise SourceError("not a complete CIFTI dlabel file") from None
    if len(regions) < parcel_count - _SCHAEFER_MAX_EMPTY_PARCELS or not all(
        region["index"] <= parcel_count and region["name"].startswith("17Networks_")
        for region in regions
    ):
        raise SourceError(
            f"expected labels 1 to {parcel_count} with names that start with '17Networks_', "
            f"but the file's {len(regions)} labels differ"
        )


def _list_schaefer_downloads(parcel_count: int) -> list[Download]:
    stem = f"Schaefer2018_{parcel_count}Parcels_17Networks_order"
    table, volume, dlabel = f"{stem}.txt", f"{stem}_FSLMNI152_2mm.nii.gz", f"{stem}.dlabel.nii"
    return [
        Download(
            f"schaefer_2018/{table}",
            (f"{_SCHAEFER_BASE_URL}/MNI/{table}",),
            _SCHAEFER_TABLE_CHECKSUMS[parcel_count],
        ),
        Download(
            f"schaefer_2018/{volume}",
            (f"{_SCHAEFER_BASE_URL}/MNI/{volume}",),
            _SCHAEFER_VOLUME_CHECKSUMS[parcel_count],
        ),
        # No digest is known for this revision of the dlabel files.
        Download(
            f"schaefer_2018/{dlabel}",
            (f"{_SCHAEFER_BASE_URL}/HCP/fslr32k/cifti/{dlabel}",),
            validate=partial(_validate_schaefer_dlabel, parcel_count),
        ),
    ]


DOWNLOADS = {
    "aal90": [
        Download(f"aal_SPM12/{member}", _AAL_URLS, checksum, archive_member=member)
        for member, checksum in _AAL_CHECKSUMS.items()
    ],
    "glasser360": [
        Download(f"glasser/{name}", tuple(f"{url}/{name}" for url in _GLASSER_BASE_URLS), checksum)
        for name, checksum in _GLASSER_CHECKSUMS.items()
    ],
    **{f"schaefer{size}": _list_schaefer_downloads(size) for size in SCHAEFER_SIZES},
}
"""The files of each atlas that no package ships, in the order of its loader's parameters."""
