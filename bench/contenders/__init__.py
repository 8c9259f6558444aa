"""One module for each contender, with a function for each kind of work that it can do.

A function takes two batches and the case's options, and returns:

    chamfer           each pair's Chamfer distance, squared
    chamfer_backward  the gradient of their mean with respect to x
    chamfer_ragged    `chamfer` of each pair's first `lengths` points
    chamfer_matrix    that distance between every cloud of x and every cloud of y
    knn               the squared distances to the k nearest, having found their indices too
    knn_backward      the gradient of their mean with respect to x
    ball              for each point of x, the lowest indices of y within a radius
    farthest          the indices of a farthest-point sample of each cloud of x
    episode           the gradient of a few-shot loss under GPS, for queries x and classes y
    drop_in           the first result of a call that `_drop_ins.py` names
    emd               each pair's mean Euclidean cost
    evaluate          MMD under EMD, having found COV and 1-NNA too
    train_step        the loss of a GDPNet training step on x
"""

from typing import NamedTuple


class Contender(NamedTuple):
    label: str
    package: str  # imported by it; the contender is left out when that is not installed
    tensors: bool = True  # else it takes NumPy arrays, and its process never loads torch
    compiles: bool = False  # at the first call
    comparable: bool = True  # it computes what we do
    alternates: bool = False  # it is ours too, and the two take turns in one process
    share: float = 1  # of the work that it does; its time is scaled up to the whole
    simd: str = ""  # it is ours on this lower level, and gets a column instead of being a peer

    @property
    def is_ours(self) -> bool:
        return self.package in ("pointmetrics", "gdpnet")


CONTENDERS = {
    "ours": Contender("pointmetrics", "pointmetrics"),
    "ours_avx2": Contender("AVX2", "pointmetrics", simd="avx2"),
    "pykdtree": Contender("pykdtree", "pykdtree", tensors=False),
    "nanoflann": Contender("nanoflann", "pynanoflann", tensors=False),
    "ckdtree": Contender("SciPy", "scipy", tensors=False),
    "faiss": Contender("FAISS", "faiss", tensors=False),
    "cdist": Contender("cdist", "torch"),
    "compiled": Contender("torch.compile", "torch", compiles=True),
    "keops": Contender("KeOps", "pykeops", compiles=True),
    "chamferdist": Contender("chamferdist", "chamferdist"),
    "flashlib": Contender("FlashLib", "flashlib", compiles=True),
    "pot": Contender("POT", "ot", tensors=False),
    "scipy_assignment": Contender("SciPy", "scipy", tensors=False),
    "plain_auction": Contender("50 auction rounds", "torch", compiles=True, comparable=False),
    "fpsample_kdline": Contender("fpsample k-d line", "fpsample", tensors=False),
    "fpsample_kdtree": Contender("fpsample k-d tree", "fpsample", tensors=False),
    "fpsample_plain": Contender("fpsample plain", "fpsample", tensors=False),
    "torch_fps": Contender("torch-fps", "torch_fps", compiles=True),
    "matmul": Contender("matrix product", "torch"),
    "our_chamfer": Contender("our Chamfer", "pointmetrics", comparable=False, alternates=True),
    "native": Contender("native call", "pointmetrics", comparable=False, alternates=True),
    "direct_path": Contender("direct path (from 1/16)", "gdpnet", comparable=False, share=1 / 16),
    "every_pair": Contender("every pair", "pointmetrics"),
    "sampled_pairs": Contender(
        "every pair (from 5%)", "pointmetrics", comparable=False, share=0.05
    ),
}
