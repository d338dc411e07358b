"""From region series to denoised series and directed networks."""
