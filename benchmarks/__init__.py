"""Side-by-side comparisons with MRtrix3, DIPY and nilearn; see docs/benchmarks.md."""
