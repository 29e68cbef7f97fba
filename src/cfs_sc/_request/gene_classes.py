"""Features that are known by name, in the spellings of the common model species."""

import re

import numpy as np
import pandas as pd

# Vertebrates and the fly with a prefix, livestock without, then the worm, yeast and Arabidopsis.
MITOCHONDRIAL = (
    r"MT[-.:_].+|MTRNR\d.*|MT(?:ND[1-6]L?|CO[1-3]|ATP[68]|CYB)(?:P\d+)?|ND[1-6]L?|COX3|COI{2,3}|ATP[68]|CYTB"
    r"|NDUO-\d|NDFL-4|CTC-\d|CTB-1|ATP-6|MTCE\.\d+|Q0\d{3}|AT[MC]G\d{5}"
)
# Elsewhere these are everyday names of PTGS1 and PTGS2.
AMBIGUOUS_MITOCHONDRIAL = r"COX[12]"
# RPL3L, RPL10L and RPL39L each belong to one tissue, which makes them markers.
RIBOSOMAL = (
    r"(?!RPL(?:3|10|39)L\b|RPS19BP)RP[LS]\d+[ABCXYL]?[ABL]?\d*(?:P\d+|RT|\.[LS]|-(?!AS\d|DT|IT\d).+)?|RPLP\d(?:P\d+)?"
    r"|RPSA(?:P\d+)?|FAU|UBA52|RP[LS]-\d+[AB]?|RLA-\d|RPP[012][AB]?"
)
STRUCTURAL_RNA = (
    r"RNA\d.*S[NP]?\d*|RN\d+S.*|RNV?U\d.*|RNY\d.*|SNOR[AD].+|SCARNA\d+.*|RMRP|RPPH1|MALAT1|NEAT1"
    r"|GM42418|GM26917|AY036118|[\d.]+S[-_]?RRNA.*|(?:PRE-R|SNO|SN|T)RNA:.+|RRN-\d|RDN\d+-\d"
)
SEX = (
    r"XIST|TSIX|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|JARID1D|UTY|USP9Y|ZFY\d?|PRKY|TMSB4Y|NLGN4Y|TXLNGY|TTTY\d+[A-Z]?"
    r"|(?:LNCRNA:)?ROX[12]"
)
TECHNICAL = "|".join([MITOCHONDRIAL, RIBOSOMAL, STRUCTURAL_RNA, SEX])
# Placeholders from a clone, an accession or a number, in NCBI's, GENCODE's and the mouse's spelling.
UNNAMED = (
    r"LOC\d+|(?:A[CDFJLP]|BX|C[RTU]|F[OP])\d{6}\.\d+|[UZ]\d{5}\.\d+|(?:RP\d+|CT[ABCD]|CH\d+|KB|GS1|LL\w+|XX\w+)-\w+\.\d+"
    r"|GM\d{4,}|\w{7,}RIK\d*"
)
STRESS = r"FOSB?|JUN[BD]?|EGR1|ATF3|IER[23]|DUSP1|ZFP36|HSPA1[AB]|HSPA[68]|HSP90A[AB]1|HSP[BEHD]1|DNAJ[AB]1|PPP1R15A"
HLA = r"HLA[-.].+|H2[-.][A-Z].*"
HEMOGLOBIN = r"HB[ABDEGMZ]\d?|HB[AB]-[ABXY]\w*|HB[AB][AE]\d"
# The segments that a B or T cell's clone has joined into its receptor.
CLONAL = r"IG[HKL][VJ][\dI].*|IGHD\d.*|TR[ABGD][VJ]\d.*"
# Common deletions, copy numbers and alleles set these genes' counts.
GENOTYPE = (
    r"HLA[-.](?:DRB[3-9]|DQ[AB][12])|KIR[23]D[LSP]\d[AB]?|GSTM1|GSTT1|UGT2B17|CCL[34]L[123]|LILRA3|SIGLEC14|CFHR[13]"
    r"|ERAP2|FOLR3|PSPHP1|ZFP57|CHURC1"
)

SPIKE_IN = r"(?:.*[-_])?ERCC[-_.]?\d{5}.*|SIRV\d+"
CONTROL_PROBE = (
    r"(?:NEGATIVE|SYSTEMCONTROL|NEGPRB|FALSECODE|BLANK)[-_. ]?\d+|NEG(?:CONTROL|PROBE).*|\w*CODEWORD[-_]\d+"
    r"|INTERGENIC[-_]REGION.*|ANTISENSE[-_].+"
)
ANTIBODY = r"(?:ADT|HTO|CITE)[-_:].+|(?:AB|PROT)[_:].+|(?:HTO|HASHTAG|CMO)[-_]?\d+|.+[-_.|](?:TOTALSEQ.*|ADT|PROT|PABO)"
GUIDE = r"S?GRNA[-_\d].*|.+[-_](?:SG|S?GRNA)[-_]?\d+|NON[-_]?TARGETING.*"
# Peaks of open chromatin, and HTSeq's tallies of the reads that it could not place.
NOT_A_GENE = "|".join([SPIKE_IN, CONTROL_PROBE, ANTIBODY, GUIDE, r"CHR\w+[-:_]\d+[-_]\d+|__[A-Z_]+"])

# Pseudogenes of the mouse, and a number that makes a name unique.
_SUFFIX = r"(?:[-.]\d+|-[pr]s\d*)?"


def named_like(symbols: pd.Index, pattern: str) -> np.ndarray:
    """Mark the symbols that match one of this module's patterns."""
    matches = re.compile(f"(?:{pattern}){_SUFFIX}", re.IGNORECASE).fullmatch
    return np.fromiter(map(bool, map(matches, symbols.tolist())), bool, len(symbols))


def technical_genes(symbols: pd.Index) -> np.ndarray:
    """Mark mitochondrial, ribosomal-protein, structural-RNA and sex genes."""
    has_bare_names = symbols.isin(["ND1", "ND2", "ND4", "CYTB", "COX3"]).any()
    return named_like(symbols, f"{TECHNICAL}|{AMBIGUOUS_MITOCHONDRIAL}" if has_bare_names else TECHNICAL)
