Models:
  - Name: icedet-adamw_n_sea-ice
    Config: configs/sea_ice/icedet_ablations/icedet-adamw_n_sea-ice.py
  - Name: icedet-batchnorm_n_sea-ice
    Config: configs/sea_ice/icedet_ablations/icedet-batchnorm_n_sea-ice.py
  - Name: icedet-boxes-only_n_sea-ice
    Config: configs/sea_ice/icedet_ablations/icedet-boxes-only_n_sea-ice.py
  - Name: icedet-even-weights_n_sea-ice
    Config: configs/sea_ice/icedet_ablations/icedet-even-weights_n_sea-ice.py
  - Name: icedet-no-contrast_n_sea-ice
    Config: configs/sea_ice/icedet_ablations/icedet-no-contrast_n_sea-ice.py
  - Name: icedet-no-seams_n_sea-ice
    Config: configs/sea_ice/icedet_ablations/icedet-no-seams_n_sea-ice.py
