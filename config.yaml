# Every setting, with its default. Lay your own over it with --configfile or --config.

# Inputs. With none of the first three, the simulated demo cohort is made and used.
bids_dir: null # raw BIDS dataset
derivatives: [] # folders of fMRIPrep, QSIPrep, FreeSurfer, XCP-D, giga_connectome, QSIRecon or the HCP
manifest: null # table of ready region series, in place of images
regions: null # table of the manifest's regions: index, name; optional hemisphere, network, x, y, z
output_dir: results # everything is written here, and nothing to the inputs
atlas: dk82 # also conn132, aal90, glasser360, schaefer100 to 1000, or {image, table, space}
atlas_cache: null # folder of fetched atlases; by default ~/.cache/steode/atlases
task: null # BOLD task to use; by default the resting task, or the only one
participants: [] # people to use, e.g. [sub-01, sub-02]; by default everyone
sessions: [] # sessions to use, e.g. [ses-pre]; by default all
filters:
  bold: {} # entities that BOLD runs must have, e.g. {acq: mb4, run: [1, 2]}; null for none
  dwi: {} # likewise for DWI
  t1w: {} # and for T1w images
exclude: [] # people or scans to leave out, e.g. [sub-03, sub-04_ses-2_run-1]
accept_registration: [] # scans, named likewise, whose overlay is right although the check failed
max_excluded: 0.5 # stop if a larger share of the BOLD, DWI or T1w scans is excluded
combine_runs: true # join a session's BOLD runs into one sample
pairing_days: 365 # most days from a BOLD run to another session's DWI or visit; null for any

# Models
phenotypes: [] # columns to predict, from participants.tsv, sessions.tsv, phenotype/ or the manifest
phenotype_tables: [] # further tables that hold them
categorical: [] # numeric phenotypes and covariates whose values are codes for classes
models: [steode, steode_paper, tangent] # docs/models.md lists them all; the first ranks edges
forecasters: [] # of dcrnn, dcrnn_paper, gcgru, gclstm, var, var_ols, var_sgd; see docs/forecasting.md
trained: null # output_dir of an earlier run, whose models are applied in place of training
ids_reused: false # predictors take an ID that `trained` also has for another person, and score them
fold_column: null # column that gives each scan's fold; by default folds are drawn
group_column: null # column, e.g. family, whose people stay in one fold
site_column: null # column of sites; by default one named site
covariates: [] # further columns for the nuisance model, and for training.remove_covariates
device: auto # cpu, cuda, or auto: the GPUs of a local run, if any, and CPUs on a cluster
seed: 0 # one seed for everything

denoise:
  strategy: simple # simple (motion and tissue signals), acompcor or scrubbing
  global_signal: false # regress out the global signal too
  confounds: null # regressors in place of the strategy's, e.g. [motion6, csf] or any column
  high_pass: auto # Hz or null; auto is 0.008 for images and none for a manifest's series
  low_pass: null # Hz or null
  dummy_frames: auto # frames dropped at the start; auto detects them in images
  censor_fd: 0.5 # frames with more framewise displacement (mm) are censored; null keeps all
  max_mean_fd: 0.55 # a scan with a higher mean displacement (mm) is excluded; null keeps all
  min_seconds: 180 # a scan with less time left after censoring is excluded
  min_coverage: 0.5 # a region with a smaller share of its voxels imaged is n/a
  slice_timing: true # correct raw BOLD whose sidecar has SliceTiming
  unwarp: true # correct raw BOLD's distortion, from its field map or else its T1w

tractography:
  seeds: 1000000 # streamlines started in each scan; the demo takes 200000 unless you set this
  engine: steode # steode, or mrtrix for iFOD2 from an installed MRtrix3
  weight: count # the matrix that models read: count, volumescaled, sift2 or meanfa
  sample: 0 # streamlines to save for viewing, at most
  sample_format: tck # tck or trx

effective:
  estimator: var # var, rdcm, oriented or ratio; steode_paper always uses ratio
  windows: 4 # directed networks for each scan, in time order
  lag: 1.0 # seconds from cause to effect in var, rounded to at least one frame
  density: null # rdcm fits only this share of pairs, the strongest structural ones; null fits all

training:
  folds: 5 # cross-validation folds, grouped by person
  repeats: 1 # times that folds are drawn afresh
  leave_site_out: false # make each site a fold, in place of drawing them
  remove_covariates: false # regress `covariates` out of the models' inputs, within each fold
  harmonise: false # remove sites from the models' inputs with ComBat, within each fold
  balance: true # take all classes to be equally common when predicting, so that rare ones count
  permutations: 0 # reruns of the first model on labels shuffled within site, for a p-value
  epochs: 500 # most passes over the training fold, for models trained by gradient descent
  patience: 100 # they stop after this many epochs without a better validation loss
  batch_size: 128 # scans in each of their steps

forecast:
  protocol: causal # causal, or paper for a zero-phase band-pass beside its noise null
  band: [0.04, 0.07] # Hz, under the paper protocol
  inputs: 30 # frames that a forecast reads
  horizon: 30 # frames that it predicts
  unseen: 0.2 # share of people kept out of training altogether
  graph: group # group or individual structural matrices
  diffusion_steps: 2 # K, the steps over the graph in each convolution
  units: null # width of the recurrent layers; by default 16 in dcrnn and 64 in the others
  tau: null # of scheduled sampling; by default it follows the model and the length of training
  var_order: null # by default chosen for var, `inputs` for var_ols, and 4 for var_sgd
  epochs: null # most epochs of gradient descent; by default 20 on a CPU and 100 on a GPU
  patience: null # stop after this many without a better validation error; by default 3 and 20
  windows: null # training windows drawn for each epoch; by default 1024 and 2048
  batch_size: 32 # windows in each step
  fine_tune: true # go on training a forecaster from `trained`; false applies it as it is
  influence_windows: 32 # test windows for the first forecaster's influence matrix; 0 for none
  influence_from: null # region whose influence the report maps; by default the strongest
  test_anatomy: false # also train with K of 0 to 3, and on a shuffled graph
  sweep_people: [] # numbers of training people to try too, e.g. [2, 5, 10]
  sweep_inputs: [] # likewise input lengths
  sweep_regions: [] # network sizes, as the atlas's first regions
  sweep_var_order: [] # orders of the autoregressions
  sweep_bands: [] # bands under the paper protocol, e.g. [[0.02, 0.09]]

demo:
  people: 40 # size of the simulated cohort
  raw: 3 # how many of them are raw; the rest come as fMRIPrep and QSIPrep derivatives
