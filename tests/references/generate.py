"""Write the references: `python -m tests.references.generate`, with release 955e3ed installed."""

import ants
import numpy as np

from steode.imaging import confounds, itk, masks, registration, template
from steode.imaging.grids import coarsen
from tests import references

brain, deformed = references.simulate_brain(), references.simulate_deformed_brain()
outputs = {"brain_mask": np.packbits(masks.t1w_mask(references.simulate_head()))}

biased = brain.like(brain.data * references.simulate_bias_field(brain))
outputs["bias_field"] = itk.bias_field(biased, brain.data > 0).data[references.SAMPLE]
for tissue, probability in itk.segment(brain).items():
    outputs[tissue] = probability.data[references.SAMPLE].astype(np.float16)

start = np.eye(4)
start[:3] += np.random.default_rng(0).normal(0, [0.03, 0.03, 0.03, 3], (3, 4))
syn = ("SyN[0.5,3,0]", "CC[{},1,2]", "10", "1", "0mm")
itk.register(coarsen(brain, 14), coarsen(deformed, 14), start, [syn], references.COMPOSITE)
affine = ants.create_ants_transform(
    dimension=3, matrix=start[:3, :3].T, translation=(4, -6, 2), center=(10, 20, -5)
)
for path in references.AFFINES.values():
    ants.write_transform(affine, str(path))
chains = {suffix: [path] for suffix, path in references.AFFINES.items()}
chains["h5"] = [references.COMPOSITE]
chains["txt_h5"] = [references.AFFINES["txt"], references.COMPOSITE]
for name, chain in chains.items():
    warped = itk.warp(deformed, brain, chain).data
    outputs[f"warped_{name}"] = warped[references.SAMPLE].astype(np.float16)
labels = itk.warp(template.dk82()[0], brain, chains["txt_h5"], order=0).data
outputs["labels_txt_h5"] = labels[references.SAMPLE].astype(np.uint8)

transform = references.DIRECTORY / "temporary.h5"
registration.register(deformed, brain, transform, datatype="anat", same_head=False)
mapped = [
    itk.warp(brain.like(axis), deformed, [transform]).data
    for axis in np.moveaxis(references.world_points(brain), -1, 0)
]
transform.unlink()
points = references.world_points(deformed)
errors = np.stack(mapped, axis=-1) - points - references.simulate_displacement(points)
outputs["registration_error_mm"] = np.linalg.norm(errors, axis=-1)[deformed.data > 20].mean()

values = references.simulate_voxel_series()
regions = {"white_matter": np.arange(200) // 50 == 1, "csf": np.arange(200) // 50 == 2}
table = confounds.confounds(*confounds.signals(values, regions), np.zeros((60, 6)), tr=2.0)
outputs |= {column: table[column] for column in ("dvars", "std_dvars")}
np.savez_compressed(references.OUTPUTS, **outputs)
