"""The papers that a summary may cite, by the words that cite them."""

REFERENCES = {
    "Minka 2001": (
        "Minka, T. P. (2001). Expectation propagation for approximate Bayesian inference. "
        "Proceedings of the 17th Conference on Uncertainty in Artificial Intelligence."
    ),
    "Oskarsson et al. 2022": (
        "Oskarsson, J., Sidén, P. and Lindsten, F. (2022). Scalable deep Gaussian Markov random fields for "
        "general graphs. Proceedings of the 39th International Conference on Machine Learning, PMLR 162."
    ),
    "Papandreou and Yuille 2010": (
        "Papandreou, G. and Yuille, A. L. (2010). Gaussian sampling by local perturbations. "
        "Advances in Neural Information Processing Systems 23."
    ),
    "Sidén and Lindsten 2020": (
        "Sidén, P. and Lindsten, F. (2020). Deep Gaussian Markov random fields. "
        "Proceedings of the 37th International Conference on Machine Learning, PMLR 119, 8916–8926."
    ),
    "Stein et al. 2004": (
        "Stein, M. L., Chi, Z. and Welty, L. J. (2004). Approximating likelihoods for large spatial data "
        "sets. Journal of the Royal Statistical Society, Series B, 66(2), 275–296."
    ),
    "Vecchia 1988": (
        "Vecchia, A. V. (1988). Estimation and model identification for continuous spatial processes. "
        "Journal of the Royal Statistical Society, Series B, 50(2), 297–312."
    ),
}
