"""Every decision, from a stack's config to a plan. Pure: no Pulumi, no Azure and none of the user's files."""
