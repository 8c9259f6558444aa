"""Other libraries' calls, with their signatures and values, on our kernels."""

from pointmetrics.compat import chamfer3d, kaolin, msn, pointflow, pointnet2, pointr, pytorch3d

__all__ = ["chamfer3d", "kaolin", "msn", "pointflow", "pointnet2", "pointr", "pytorch3d"]
