# Lay this over pku-skeleton.yaml. Part II has 41 of the 51 classes, under the same numbers.
data:
  dataset: {name: PKU-MMD II skeletons, folder: pku-mmd-2, packed: "pku.?v2"}
