"""Writes r1.fasta and r2.fasta: both ends of 3,000 fragments of a random genome of 20,000 bases."""
import random

random.seed(21)
genome = "".join(random.choices("ACGT", k=20_000))
with open("r1.fasta", "w") as first, open("r2.fasta", "w") as second:
    for pair in range(3_000):
        fragment = genome[random.randrange(len(genome) - 300) :][:300]
        print(f">{pair}/1\n{fragment[:100]}", file=first)
        print(f">{pair}/2\n{fragment[::-1].translate(str.maketrans('ACGT', 'TGCA'))[:100]}", file=second)
