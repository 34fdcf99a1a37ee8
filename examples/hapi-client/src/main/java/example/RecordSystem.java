package example;

import ca.uhn.fhir.context.FhirContext;
import ca.uhn.fhir.parser.StrictErrorHandler;
import ca.uhn.fhir.rest.api.EncodingEnum;
import ca.uhn.fhir.rest.api.SearchStyleEnum;
import ca.uhn.fhir.rest.client.api.IGenericClient;
import ca.uhn.fhir.rest.client.interceptor.BearerTokenAuthInterceptor;
import ca.uhn.fhir.rest.gclient.TokenClientParam;
import ca.uhn.fhir.rest.server.exceptions.InvalidRequestException;
import java.time.LocalDate;
import java.util.List;
import org.hl7.fhir.instance.model.api.IBaseOperationOutcome;
import org.hl7.fhir.r4.model.*;

/** A record system that sends a synthetic patient to a Careveil gateway and asks for her predictions. */
public final class RecordSystem {
  private static final String NUMBER = "example-4711";

  private final IGenericClient gateway;
  private final String identifierSystem;

  private RecordSystem(IGenericClient gateway, String identifierSystem) {
    this.gateway = gateway;
    this.identifierSystem = identifierSystem;
  }

  public static void main(String[] arguments) {
    String token = System.getenv("CAREVEIL_TOKEN");
    if (arguments.length != 2 || token == null) {
      System.err.println("usage: CAREVEIL_TOKEN=... RecordSystem FHIR_BASE_URL IDENTIFIER_SYSTEM");
      System.exit(2);
    }
    FhirContext context = FhirContext.forR4().setParserErrorHandler(new StrictErrorHandler());
    context.getRestfulClientFactory().setSocketTimeout(120_000);
    AnswerValidator validator = new AnswerValidator(context);

    for (EncodingEnum encoding : List.of(EncodingEnum.JSON, EncodingEnum.XML)) {
      System.out.println("In " + encoding);
      IGenericClient client = context.newRestfulGenericClient(arguments[0]);
      client.setEncoding(encoding);
      client.registerInterceptor(new BearerTokenAuthInterceptor(token));
      client.registerInterceptor(validator);

      RecordSystem system = new RecordSystem(client, arguments[1]);
      system.discover();
      system.validate();
      system.send();
      system.correct();
      system.predict();
    }
    validator.errors().forEach(System.out::println);
    System.out.printf("Validated %d answers: %d errors%n", validator.answers(), validator.errors().size());
    System.exit(validator.errors().isEmpty() ? 0 : 1);
  }

  private void discover() {
    CapabilityStatement capabilities = gateway.capabilities().ofType(CapabilityStatement.class).execute();
    System.out.printf(
        "  %s speaks FHIR %s%n", capabilities.getSoftware().getName(), capabilities.getFhirVersion().toCode());
  }

  /** Asks what the gateway would make of a resource. Nothing is stored. */
  private void validate() {
    for (String unit : List.of("kg", "cm")) {
      IBaseOperationOutcome outcome = gateway.validate().resource(weight(70, unit)).execute().getOperationOutcome();
      System.out.printf("  $validate of a weight in %s: %s%n", unit, firstIssue(outcome));
    }
  }

  /** A transaction is stored wholly or not at all. With PUT, sending it again changes nothing. */
  private void send() {
    Bundle transaction = new Bundle().setType(Bundle.BundleType.TRANSACTION);
    for (Resource resource : List.of(patient(), diagnosis(), weight(71, "kg"), questionnaire())) {
      String address = resource.fhirType() + "/" + resource.getIdPart();
      Bundle.BundleEntryComponent entry = transaction.addEntry().setResource(resource);
      entry.setFullUrl("https://records.example/fhir/" + address);
      entry.getRequest().setMethod(Bundle.HTTPVerb.PUT).setUrl(address);
    }
    Bundle answer = gateway.transaction().withBundle(transaction).execute();
    System.out.println("  Transaction: " + answer.getEntry().stream().map(it -> it.getResponse().getStatus()).toList());
  }

  private void correct() {
    gateway.update().resource(weight(70, "kg").setStatus(Observation.ObservationStatus.CORRECTED)).execute();
    gateway.delete().resourceById(gateway.create().resource(weight(99, "kg").setId("")).execute().getId()).execute();
    try {
      gateway.update().resource(weight(7000, "kg")).execute();
    } catch (InvalidRequestException refusal) {
      System.out.println("  Refused: " + firstIssue(refusal.getOperationOutcome()));
    }
  }

  private void predict() {
    for (RiskAssessment assessment : search(RiskAssessment.class)) {
      for (RiskAssessment.RiskAssessmentPredictionComponent risk : assessment.getPrediction()) {
        System.out.printf("  Risk of %s: %s%n", risk.getOutcome().getText(), risk.getProbability().primitiveValue());
      }
    }
    for (Observation predicted : search(Observation.class)) {
      String value =
          predicted.hasValueQuantity()
              ? predicted.getValueQuantity().getValue().toPlainString()
              : predicted.getValueCodeableConcept().getText();
      System.out.printf("  %s: %s%n", predicted.getCode().getText(), value);
    }
  }

  /** By POST, because the gateway takes no record number in a URL. */
  private <T extends Resource> List<T> search(Class<T> type) {
    return gateway
        .search()
        .forResource(type)
        .where(new TokenClientParam("patient:identifier").exactly().systemAndCode(identifierSystem, NUMBER))
        .usingStyle(SearchStyleEnum.POST)
        .returnBundle(Bundle.class)
        .execute()
        .getEntry()
        .stream()
        .map(entry -> type.cast(entry.getResource()))
        .toList();
  }

  private Patient patient() {
    Patient patient = new Patient().setGender(Enumerations.AdministrativeGender.FEMALE);
    patient.setBirthDateElement(new DateType("1961-05-17")).setId(NUMBER);
    patient.addIdentifier().setSystem(identifierSystem).setValue(NUMBER);
    patient.addName().setFamily("Müller").addGiven("Synthetic");
    return patient;
  }

  private static Condition diagnosis() {
    Condition condition = new Condition(subject()).setCode(coded("http://hl7.org/fhir/sid/icd-10", "C50.9"));
    condition.setOnset(new DateTimeType("2019-02")).setId("example-diagnosis");
    return condition;
  }

  private static Observation weight(double value, String unit) {
    Observation weight = new Observation().setStatus(Observation.ObservationStatus.FINAL);
    weight.setCode(coded("http://loinc.org", "29463-7")).setSubject(subject()).setEffective(yesterday());
    weight.setValue(new Quantity(value).setSystem("http://unitsofmeasure.org").setCode(unit)).setId("example-weight");
    return weight;
  }

  /** The EORTC QLQ-C30: the last part of the questionnaire's address names it, and its items are q1 to q30. */
  private static QuestionnaireResponse questionnaire() {
    QuestionnaireResponse response = new QuestionnaireResponse().setSubject(subject());
    response.setStatus(QuestionnaireResponse.QuestionnaireResponseStatus.COMPLETED).setAuthoredElement(yesterday());
    response.setQuestionnaire("https://records.example/fhir/Questionnaire/qlq-c30").setId("example-answers");
    for (int item = 1; item <= 30; item++) {
      response.addItem().setLinkId("q" + item).addAnswer().setValue(new IntegerType(item <= 28 ? 2 : 5));
    }
    return response;
  }

  private static Reference subject() {
    return new Reference("Patient/" + NUMBER);
  }

  private static DateTimeType yesterday() {
    return new DateTimeType(LocalDate.now().minusDays(1).toString());
  }

  private static CodeableConcept coded(String system, String code) {
    return new CodeableConcept(new Coding(system, code, null));
  }

  private static String firstIssue(IBaseOperationOutcome outcome) {
    OperationOutcome.OperationOutcomeIssueComponent issue = ((OperationOutcome) outcome).getIssueFirstRep();
    return issue.getSeverity().toCode() + ": " + issue.getDiagnostics();
  }
}
