"""The keychain, the vault and signers. Secret keys are seen nowhere else."""
