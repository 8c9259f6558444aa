from bench.contenders import ours

gps_backward = ours.chamfer_backward
