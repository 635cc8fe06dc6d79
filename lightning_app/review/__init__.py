"""`motion-pde review`: the labels that look wrong, and the recordings most worth labelling.

findings     from a run to both lists
doubts       which labels look wrong, by networks that have not seen them
suggestions  what to label next
output       the CSV file that becomes the next `labels.csv`, and the page
"""
